#include "protocol/api/fields_json.h"

#include "lib/base/base64.h"
#include "lib/base/clock.h"
#include "protocol/api/duration.h"
#include "protocol/policy/secret.h"

/* The most that the nine digits of a duration can say in seconds. */
#define LONGEST_IN_SECONDS_MS (INT64_C(999999999) * 1000)

#define FIELD_SCHEMA(name, type, encoder, decoder)                                                 \
    const struct schema *name##_schema(void)                                                       \
    {                                                                                              \
        static const struct schema schema = {KIND_CUSTOM, sizeof(type), .encode = encoder,         \
                                             .decode = decoder};                                   \
        return &schema;                                                                            \
    }                                                                                              \
    struct schema

static json_t *encode_time(const void *value)
{
    int64_t wall_ms = *(const int64_t *)value;
    char text[TIMESTAMP_SIZE];

    if (!wall_ms)
        return NULL;
    clock_format(wall_ms, text);
    return json_string(text);
}

/* A time or a duration that cannot be read is 0, so that the rest of a view can still be shown. */
static int decode_time(const json_t *in, struct arena *arena, void *ret, struct error *err)
{
    if (!json_is_string(in) || !clock_parse(json_string_value(in), ret))
        *(int64_t *)ret = 0;
    return 0;
}

FIELD_SCHEMA(api_time, int64_t, encode_time, decode_time);

static json_t *encode_seconds(const void *value)
{
    long long milliseconds = *(const int64_t *)value;

    if (milliseconds % 1000)
        return json_sprintf("%lld.%03llds", milliseconds / 1000, milliseconds % 1000);
    return milliseconds ? json_sprintf("%llds", milliseconds / 1000) : NULL;
}

static json_t *encode_duration(const void *value)
{
    int64_t milliseconds = *(const int64_t *)value;

    if (milliseconds > LONGEST_IN_SECONDS_MS)
        return json_sprintf("%lldd", (long long)(milliseconds / DAY_MS));
    return encode_seconds(value);
}

static int decode_duration(const json_t *in, struct arena *arena, void *ret, struct error *err)
{
    *(int64_t *)ret = json_is_string(in) ? duration_parse(json_string_value(in)) : 0;
    return 0;
}

FIELD_SCHEMA(api_seconds, int64_t, encode_seconds, decode_duration);
FIELD_SCHEMA(api_duration, int64_t, encode_duration, decode_duration);

static json_t *encode_base64(const void *value)
{
    const struct bytes *data = value;
    auto_buffer struct buffer text = {0};

    if (!data->ptr)
        return NULL;
    base64_encode(*data, &text);
    return json_stringn_nocheck(buffer_text(&text), text.len);
}

static int decode_base64(const json_t *in, struct arena *arena, void *ret, struct error *err)
{
    auto_buffer struct buffer data = {0};

    if (!json_is_string(in) || !base64_decode(bytes_of_text(json_string_value(in)), &data))
        return bad_value(err, "data_base64", "is not base64");
    *(struct bytes *)ret = bytes_of(arena_text_of_bytes(arena, buffer_bytes(&data)), data.len);
    return 0;
}

FIELD_SCHEMA(api_base64, struct bytes, encode_base64, decode_base64);

void read_duration(struct input *input, const struct field *field, void *member)
{
    int64_t *milliseconds = member;

    *milliseconds = input_duration(input, field_key(field));
    if (field->most && *milliseconds > field->most)
        input_reject(input, field_key(field), "must be at most %lldd",
                     (long long)(field->most / DAY_MS));
}

void require_member(struct input *input, const struct field *field, void *member)
{
    input_require(input, field_key(field));
}

void read_env(struct input *input, const struct field *field, void *member)
{
    *(struct text_map *)member = input_keep_map(input, input_env(input, field_key(field), false));
}

void read_metadata(struct input *input, const struct field *field, void *member)
{
    *(struct opaque *)member = input_keep_opaque(input, input_metadata(input));
}

void read_secret_names(struct input *input, const struct field *field, void *member)
{
    json_t *names = input_array(input, field_key(field), 0, SECRET_COUNT_LIMIT), *name;
    size_t index;

    json_array_foreach (names, index, name) {
        if (!json_is_string(name) || !secret_is_name(json_string_value(name)))
            input_reject_shape(input, field_key(field), "an array of the names of secrets");
    }
    *(struct text_list *)member = input_keep_list(input, names);
}
