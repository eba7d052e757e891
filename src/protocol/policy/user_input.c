#include "protocol/policy/user_input_json.h"

const json_t *user_member(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);

    return json_is_null(value) ? NULL : value;
}

static const char *text_or_empty(const json_t *value)
{
    return json_is_string(value) ? json_string_value(value) : "";
}

const char *user_text(const json_t *object, const char *key, struct arena *arena)
{
    const json_t *value = user_member(object, key);

    return value ? arena_text(arena, text_or_empty(value)) : NULL;
}

struct text_list user_text_list(const json_t *object, const char *key, struct arena *arena)
{
    const json_t *value = user_member(object, key);
    struct text_list list = {0};

    if (!value)
        return list;
    list.items = (const char **)arena_alloc(arena, json_array_size(value) * sizeof(*list.items));
    for (; list.count < json_array_size(value); list.count++)
        list.items[list.count] =
            arena_text(arena, text_or_empty(json_array_get(value, list.count)));
    return list;
}

int64_t user_count(const json_t *object, const char *key)
{
    const json_t *value = user_member(object, key);

    if (!value)
        return 0;
    return json_integer_value(value) > 0 ? json_integer_value(value) : -1;
}

const char *user_object_fault(const json_t *value, const char *const known[], struct arena *arena)
{
    const char *key;
    json_t *member;

    if (!json_is_object(value))
        return " must be an object";
    json_object_foreach ((json_t *)value, key, member) {
        size_t i = 0;

        while (known[i] && !text_equal(known[i], key))
            i++;
        if (!known[i])
            return arena_format(arena, ".%s is not a known field", key);
    }
    return NULL;
}
