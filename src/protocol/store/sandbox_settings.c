#include "protocol/store/sandbox_settings.h"

#include "protocol/codec/schema.h"

/* This is also the table of columns: each field's key names a column of the table sandboxes, as
 * protocol/store/columns.h says. Every field must be OPTIONAL or OMIT_EMPTY, and a new one goes
 * last. */
SCHEMA(sandbox_settings,
       FIELDS(FIELD(policy, OPTIONAL), FIELD(metadata, OPTIONAL),
              OBJECT(idle, idle_policy, OPTIONAL), LIST(volumes, volume_mount, OMIT_EMPTY),
              FIELD(secrets, OPTIONAL), FIELD(lifetime_ms, OPTIONAL, .key = "lifetime")));

SCHEMA(inherited_settings, FIELDS(FIELD(env, OPTIONAL), OBJECT(rules, rule_list, OPTIONAL),
                                  EMBED(settings, sandbox_settings)));

SCHEMA(snapshot_schedule, FIELDS(FIELD(interval_ms, REQUIRED), FIELD(keep, REQUIRED)));

/* In the JSON of a change, null clears a column and a missing member leaves it alone. A list of
 * fields cannot tell those two apart. */
static json_t *encode_changes(const void *value)
{
    const struct sandbox_changes *changes = value;
    json_t *object = message_to_json(sandbox_settings_message(&changes->settings));

    (void)json_object_del(object, "policy");
    if (changes->sets_policy) {
        json_object_set_new(object, "policy",
                            message_to_json(opaque_message(&changes->settings.policy)));
        json_object_set_new(object, "rules", message_to_json(rule_list_message(&changes->rules)));
    }
    if (changes->sets_schedule)
        json_object_set_new(object, "schedule",
                            changes->schedule.interval_ms
                                ? message_to_json(snapshot_schedule_message(&changes->schedule))
                                : json_null());
    return object;
}

static int decode_changes(const json_t *in, struct arena *arena, void *ret, struct error *err)
{
    const json_t *rules = json_object_get(in, "rules"), *schedule = json_object_get(in, "schedule");
    struct sandbox_changes *changes = ret;

    changes->sets_policy = rules != NULL;
    changes->sets_schedule = schedule != NULL;
    if (message_from_json(in, arena, sandbox_settings_target(&changes->settings), err) < 0 ||
        (rules && message_from_json(rules, arena, rule_list_target(&changes->rules), err) < 0))
        return error_pass(err);
    if (!schedule || json_is_null(schedule))
        return 0;
    return message_from_json(schedule, arena, snapshot_schedule_target(&changes->schedule), err);
}

CUSTOM_SCHEMA(sandbox_changes, .encode = encode_changes, .decode = decode_changes);

void sandbox_settings_overlay(struct sandbox_settings *into, const struct sandbox_settings *from)
{
    const struct schema *schema = sandbox_settings_schema();
    auto_json json_t *given = message_to_json(sandbox_settings_message(from));

    for (size_t i = 0; i < schema->field_count; i++) {
        const struct field *field = &schema->fields[i];

        if (json_object_get(given, field_key(field)))
            memcpy((char *)into + field->offset, (const char *)from + field->offset, field->size);
    }
}

static bool has_label(const json_t *metadata, const struct text_pair *label)
{
    const json_t *value = json_object_get(metadata, label->key);
    auto_free char *spelled = value ? json_dumps(value, JSON_ENCODE_ANY) : NULL;

    return text_equal(json_is_string(value) ? json_string_value(value) : spelled, label->value);
}

bool sandbox_settings_have_labels(const struct sandbox_settings *settings, struct text_map labels)
{
    auto_json json_t *metadata =
        labels.count ? message_to_json(opaque_message(&settings->metadata)) : NULL;

    FOR_EACH (label, labels) {
        if (!has_label(metadata, label))
            return false;
    }
    return true;
}
