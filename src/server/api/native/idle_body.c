#include "server/api/native/idle_body.h"

#include "server/control/resources/idle.h"

#define LIFECYCLE_BYTES_LIMIT (32 * KIB)

static bool is_one_of(const char *word, const char *const *words)
{
    while (*words && !text_equal(word, *words))
        words++;
    return *words != NULL;
}

/* SPACE's three sets need no definition. Any other name needs an activity_source. */
static const char *source_of(struct input *stage, const json_t *sets)
{
    static const char *const words[][3] = {
        {"access", "access_idle"}, {"command", "command_idle"}, {"guest", "guest_activity"}};
    const char *name = input_text(stage, "condition_set", 0, SIZE_MAX);
    const char *source =
        json_get_text(json_object_get(sets, name ? name : ""), "activity_source", name);

    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (is_one_of(source, words[i]))
            return words[i][0];
    }
    input_reject(
        stage, "condition_set",
        "must be access_idle, command_idle, guest_activity, or a set whose activity_source "
        "is access, command or guest");
    return "";
}

static json_t *read_stages(struct input *lifecycle)
{
    static const char *const actions[] = {"pause", "suspend", "stop", "delete", NULL};
    json_t *given = input_array(lifecycle, "stages", 0, IDLE_MAX_STAGES), *entry;
    const json_t *sets = input_object(lifecycle, "condition_sets");
    json_t *stages = json_array();
    size_t index;

    json_array_foreach (given, index, entry) {
        struct input stage = input_within(lifecycle, "stages", entry);
        const char *action = input_text(&stage, "action", 0, SIZE_MAX);

        input_require(&stage, "at");
        if (!is_one_of(action, actions))
            input_reject_shape(&stage, "action", "pause, suspend, stop or delete");
        json_array_append_new(
            stages, json_pack("{s:s, s:I, s:s*}", "source", source_of(&stage, sets), "after_ms",
                              (json_int_t)input_duration(&stage, "at"), "action", action));
    }
    return stages;
}

json_t *native_read_lifecycle(struct input *body, json_t *lifecycle)
{
    struct input input = input_within(body, "auto_lifecycle", lifecycle);
    struct input wake = input_within(&input, "wake", input_object(&input, "wake"));
    json_t *idle =
        json_pack("{s:o, s:O}", "stages", read_stages(&input), "auto_lifecycle", lifecycle);
    json_t *triggers = input_array(&wake, "on", 0, 2), *trigger;
    size_t index;

    json_array_foreach (triggers, index, trigger) {
        const char *word = json_string_value(trigger);
        if (!text_equal(word, "access") && !text_equal(word, "command"))
            input_reject_shape(&wake, "on", "made of access and command");
        json_object_set_new(
            idle, text_equal(word, "access") ? "wakes_on_access" : "wakes_on_command", json_true());
    }
    if (json_dumpb(lifecycle, NULL, 0, JSON_COMPACT) > LIFECYCLE_BYTES_LIMIT)
        input_reject(body, "auto_lifecycle", "must be at most %d bytes",
                     (int)LIFECYCLE_BYTES_LIMIT);
    return idle;
}

json_t *native_read_idle(struct input *body)
{
    json_t *lifecycle = input_object(body, "auto_lifecycle");
    int64_t timeout_ms = input_duration(body, "idle_timeout");
    const char *action = input_text(body, "idle_action", 0, SIZE_MAX);

    if (action && !text_equal(action, "suspend") && !text_equal(action, "delete"))
        input_reject_shape(body, "idle_action", "suspend or delete");
    if (lifecycle && (timeout_ms || action))
        input_reject(body, "auto_lifecycle", "does not go with idle_timeout or idle_action");
    if (lifecycle)
        return native_read_lifecycle(body, lifecycle);
    return timeout_ms || action ? idle_from_timeout(timeout_ms, text_equal(action, "delete"))
                                : NULL;
}
