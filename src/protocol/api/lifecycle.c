#include "protocol/api/lifecycle_json.h"

#define LIFECYCLE_BYTES_LIMIT (32 * KIB)

/* SPACE's three sets need no definition. Any other name needs an activity_source. */
static enum activity read_source(struct input *stage, const json_t *sets)
{
    static const char *const words[ACTIVITY_COUNT][2] = {
        [ACTIVITY_ACCESS] = {"access", "access_idle"},
        [ACTIVITY_COMMAND] = {"command", "command_idle"},
        [ACTIVITY_GUEST] = {"guest", "guest_activity"}};
    const char *name = input_text(stage, "condition_set", 0, SIZE_MAX);
    const char *source =
        json_get_text(json_object_get(sets, name ? name : ""), "activity_source", name);

    for (enum activity activity = 0; activity < ACTIVITY_COUNT; activity++) {
        if (text_equal(source, words[activity][0]) || text_equal(source, words[activity][1]))
            return activity;
    }
    input_reject(
        stage, "condition_set",
        "must be access_idle, command_idle, guest_activity, or a set whose activity_source "
        "is access, command or guest");
    return ACTIVITY_ACCESS;
}

static struct idle_stage read_stage(struct input *input, const json_t *sets)
{
    const char *action = input_text(input, "action", 0, SIZE_MAX);
    struct idle_stage stage = {0};

    input_require(input, "at");
    if (!text_list_has(TEXT_LIST("pause", "suspend", "stop", "delete"), action) ||
        !operation_kind_parse(action, &stage.action))
        input_reject_shape(input, "action", "pause, suspend, stop or delete");
    stage.after_ms = input_duration(input, "at");
    stage.source = read_source(input, sets);
    return stage;
}

struct idle_policy lifecycle_read(struct input *body, const json_t *lifecycle)
{
    struct input input = input_within(body, "auto_lifecycle", lifecycle);
    struct input wake = input_within(&input, "wake", input_object(&input, "wake"));
    const json_t *stages = input_array(&input, "stages", 0, IDLE_MAX_STAGES);
    const json_t *sets = input_object(&input, "condition_sets");
    struct idle_policy idle = {.auto_lifecycle = input_keep_opaque(body, lifecycle)};
    json_t *item;
    size_t index;

    json_array_foreach (stages, index, item) {
        struct input stage = input_within(&input, "stages", item);

        LIST_ADD(body->arena, &idle.stages, read_stage(&stage, sets));
    }

    const json_t *triggers = input_array(&wake, "on", 0, 2);
    json_array_foreach (triggers, index, item) {
        if (text_equal(json_string_value(item), "access"))
            idle.wakes_on_access = some_flag(true);
        else if (text_equal(json_string_value(item), "command"))
            idle.wakes_on_command = true;
        else
            input_reject_shape(&wake, "on", "made of access and command");
    }
    if (strlen(idle.auto_lifecycle.json) > LIFECYCLE_BYTES_LIMIT)
        input_reject(body, "auto_lifecycle", "must be at most %d bytes",
                     (int)LIFECYCLE_BYTES_LIMIT);
    return idle;
}
