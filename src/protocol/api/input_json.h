/* Typed, bounded reading of a client's JSON. The first fault sticks and later reads are harmless,
 * so a parser reads every field and checks once. A null member counts as missing.
 *
 * The reason wrong_shape is for a wrong type or a missing member, and bad_value for a broken limit.
 * The text of both starts with the field's name. */
#pragma once

#include "protocol/codec/json.h"
#include "protocol/reasons.h"

#define DIGITS "0123456789"
#define LETTERS_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz" DIGITS
#define PATH_LIMIT 4096
#define USER_LIMIT 256

#define bad_value(err, field, format, ...)                                                         \
    error_refuse(err, EINVAL, REASON_BAD_VALUE, "%s " format, field, ##__VA_ARGS__)

struct input {
    const json_t *object; /* NULL has no members, and misses none */
    char prefix[48];
    struct error *err;
};

/* Text to an object. A byte order mark is allowed. */
int input_parse(struct bytes text, json_t **ret, struct error *err);

struct input input_of(const json_t *object, struct error *err);
/* An object that is, or is within, this member. */
struct input input_within(struct input *outer, const char *key, const json_t *object);
/* 0, or the first fault. */
must_check int input_result(const struct input *input);

__attribute__((format(printf, 3, 4))) void input_reject(struct input *input, const char *key,
                                                        const char *format, ...);
void input_reject_shape(struct input *input, const char *key, const char *expected);

bool input_has(const struct input *input, const char *key);
void input_require(struct input *input, const char *key);

/* Each gives NULL or the fallback for a member that is missing or faulty. */
json_t *input_object(struct input *input, const char *key);
json_t *input_array(struct input *input, const char *key, size_t min_count, size_t max_count);
const char *input_text(struct input *input, const char *key, size_t min_bytes, size_t max_bytes);
int64_t input_integer(struct input *input, const char *key, int64_t min, int64_t max,
                      int64_t fallback);
bool input_flag(struct input *input, const char *key, bool fallback);
/* A positive duration such as "30s", "1.5m" or "2d", in milliseconds; 0 if missing. */
int64_t input_duration(struct input *input, const char *key);
/* Appends what the member decodes to. */
void input_base64(struct input *input, const char *key, size_t max_bytes, struct buffer *into);
