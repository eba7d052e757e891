#include "protocol/api/input_json.h"

#include <stdarg.h>
#include <stdio.h>

#include "lib/base/base64.h"
#include "protocol/api/duration.h"

int input_parse(struct bytes text, json_t **ret, struct error *err)
{
    auto_json json_t *value = NULL;

    if (json_parse(bytes_skip_byte_order_mark(text), &value, err) < 0) {
        error_set_reason(err, REASON_BAD_REQUEST);
        if (strstr(err->text, "JSON_ALLOW_NUL"))
            return error_refuse(err, EINVAL, REASON_BAD_REQUEST,
                                "no string may hold a NUL (\\u0000)");
        return error_pass(err);
    }
    if (!json_is_object(value))
        return error_refuse(err, EINVAL, REASON_WRONG_SHAPE, "body must be a JSON object");
    *ret = take_pointer(value);
    return 0;
}

struct input input_open(const json_t *object, struct arena *arena, struct error *err)
{
    err->code = 0;
    return (struct input){.object = object, .err = err, .arena = arena};
}

struct input input_within(struct input *outer, const char *key, const json_t *object)
{
    struct input inner = {.object = object, .err = outer->err, .arena = outer->arena};

    if (object && !json_is_object(object))
        input_reject_shape(outer, key, "made of objects");
    (void)snprintf(inner.prefix, sizeof(inner.prefix), "%s%s.", outer->prefix, key);
    return inner;
}

int input_result(const struct input *input)
{
    return input->err->code ? error_pass(input->err) : 0;
}

void input_reject(struct input *input, const char *key, const char *format, ...)
{
    char complaint[sizeof(input->err->text)];
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(complaint, sizeof(complaint), format, arguments);
    va_end(arguments);
    if (!input->err->code)
        (void)error_refuse(input->err, EINVAL, REASON_BAD_VALUE, "%s%s %s", input->prefix, key,
                           complaint);
}

void input_reject_shape(struct input *input, const char *key, const char *expected)
{
    if (!input->err->code)
        (void)error_refuse(input->err, EINVAL, REASON_WRONG_SHAPE, "%s%s must be %s", input->prefix,
                           key, expected);
}

bool input_has(const struct input *input, const char *key)
{
    const json_t *value = json_object_get(input->object, key);

    return value && !json_is_null(value);
}

void input_require(struct input *input, const char *key)
{
    if (input->object && !input_has(input, key))
        input_reject_shape(input, key, "given");
}

static json_t *member(struct input *input, const char *key, json_type type, const char *expected)
{
    json_t *value = json_object_get(input->object, key);

    if (!input_has(input, key))
        return NULL;
    if (json_typeof(value) == type)
        return value;
    input_reject_shape(input, key, expected);
    return NULL;
}

json_t *input_object(struct input *input, const char *key)
{
    return member(input, key, JSON_OBJECT, "an object");
}

json_t *input_array(struct input *input, const char *key, size_t min_count, size_t max_count)
{
    json_t *array = member(input, key, JSON_ARRAY, "an array");

    if (!array || (json_array_size(array) >= min_count && json_array_size(array) <= max_count))
        return array;
    input_reject(input, key, "must have %zu to %zu items", min_count, max_count);
    return NULL;
}

const char *input_text(struct input *input, const char *key, size_t min_bytes, size_t max_bytes)
{
    const json_t *text = member(input, key, JSON_STRING, "a string");

    if (!text || (json_string_length(text) >= min_bytes && json_string_length(text) <= max_bytes))
        return json_string_value(text);
    input_reject(input, key, "must be %zu to %zu bytes long", min_bytes, max_bytes);
    return NULL;
}

int64_t input_integer(struct input *input, const char *key, int64_t min, int64_t max,
                      int64_t fallback)
{
    const json_t *number = member(input, key, JSON_INTEGER, "a whole number");

    if (!number)
        return fallback;
    if (json_integer_value(number) >= min && json_integer_value(number) <= max)
        return json_integer_value(number);
    input_reject(input, key, "must be between %lld and %lld", (long long)min, (long long)max);
    return fallback;
}

bool input_flag(struct input *input, const char *key, bool fallback)
{
    if (input_has(input, key) && !json_is_boolean(json_object_get(input->object, key)))
        input_reject_shape(input, key, "true or false");
    return json_get_flag(input->object, key, fallback);
}

int64_t input_duration(struct input *input, const char *key)
{
    const char *text = input_text(input, key, 0, SIZE_MAX);
    int64_t milliseconds = text ? duration_parse(text) : 0;

    if (text && !milliseconds)
        input_reject(input, key, "must be a positive duration such as 30s, 1.5m, 1h or 2d");
    return milliseconds;
}

struct bytes input_bytes(struct input *input, const char *key, size_t max_bytes)
{
    const char *text = input_text(input, key, 0, SIZE_MAX);
    auto_buffer struct buffer data = {0};

    if (!text)
        return (struct bytes){0};
    if (!base64_decode(bytes_of_text(text), &data))
        input_reject(input, key, "must be standard base64, padded and without spaces");
    else if (data.len > max_bytes)
        input_reject(input, key, "must decode to at most %zu bytes", max_bytes);
    return bytes_of(arena_text_of_bytes(input->arena, buffer_bytes(&data)), data.len);
}

static const char *keep_text(struct input *input, const json_t *value)
{
    return json_is_string(value) ? arena_text(input->arena, json_string_value(value)) : "";
}

struct text_list input_keep_list(struct input *input, const json_t *array)
{
    struct text_list list = {0};

    if (!array)
        return list;
    list.items = arena_alloc(input->arena, json_array_size(array) * sizeof(*list.items));
    for (; list.count < json_array_size(array); list.count++)
        list.items[list.count] = keep_text(input, json_array_get(array, list.count));
    return list;
}

struct text_map input_keep_map(struct input *input, const json_t *object)
{
    struct text_map map = {0};
    const char *key;
    json_t *value;

    if (!object)
        return map;
    map.items = arena_alloc(input->arena, json_object_size(object) * sizeof(*map.items));
    json_object_foreach ((json_t *)object, key, value)
        map.items[map.count++] =
            (struct text_pair){arena_text(input->arena, key), keep_text(input, value)};
    return map;
}

struct opaque input_keep_opaque(struct input *input, const json_t *value)
{
    auto_buffer struct buffer text = {0};

    if (!value)
        return (struct opaque){0};
    json_append_to(&text, value);
    return (struct opaque){arena_text_of_bytes(input->arena, buffer_bytes(&text))};
}
