#include "protocol/api/input_json.h"

#define KEY_BYTES_LIMIT 128

json_t *input_map(struct input *input, const char *field, struct map_limits limits)
{
    json_t *map = input_object(input, field), *value;
    const char *key;
    size_t total = 0;

    if (json_object_size(map) > limits.count)
        input_reject(input, field, "must have at most %zu entries", limits.count);
    json_object_foreach (map, key, value) {
        if (!*key || strlen(key) > KEY_BYTES_LIMIT)
            input_reject(input, field, "keys must be 1 to %d bytes long", KEY_BYTES_LIMIT);
        if (json_string_length(value) > limits.value_bytes)
            input_reject(input, field, "values must be at most %zu bytes long", limits.value_bytes);
        total += strlen(key) + json_string_length(value);
    }
    if (total > limits.total_bytes)
        input_reject(input, field, "must be at most %zu bytes in all", limits.total_bytes);
    return map;
}

static bool is_identifier(const char *text)
{
    return !strspn(text, DIGITS) && !text[strspn(text, LETTERS_AND_DIGITS "_")];
}

json_t *input_env(struct input *input, const char *field, bool identifiers_only)
{
    json_t *env = input_map(input, field, (struct map_limits){256, 8 * KIB, 64 * KIB}), *value;
    const char *key;

    json_object_foreach (env, key, value) {
        if (!json_is_string(value))
            input_reject_shape(input, field, "an object of strings");
        if (strchr(key, '='))
            input_reject(input, field, "keys must not hold \"=\"");
        if (identifiers_only && !is_identifier(key))
            input_reject(input, field, "keys must be letters, digits and _, with no digit first");
    }
    return env;
}

json_t *input_metadata(struct input *input)
{
    json_t *metadata = input_map(input, "metadata", (struct map_limits){64, KIB, 16 * KIB}), *value;
    const char *key;

    json_object_foreach (metadata, key, value)
        if (!json_is_string(value) && !json_is_integer(value) && !json_is_boolean(value))
            input_reject_shape(input, "metadata", "an object of strings, integers and booleans");
    return metadata;
}
