/* Typed, bounded reading of a client's JSON, with the faults that protocol/api/body.h describes.
 * The first fault sticks and later reads are harmless, so a reader reads every field and checks
 * once. */
#pragma once

#include "protocol/api/body.h"
#include "protocol/codec/schema.h"

struct input {
    const json_t *object; /* NULL has no members, and misses none */
    char prefix[48];
    struct error *err;
    struct arena *arena; /* for what is kept */
};

/* Text to an object. A byte order mark is allowed. */
int input_parse(struct bytes text, json_t **ret, struct error *err);

struct input input_open(const json_t *object, struct arena *arena, struct error *err);
/* For an object that is the member with this key, or an item of it. Faults are named after it. */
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
/* What a member in base64 decodes to, in the arena. */
struct bytes input_bytes(struct input *input, const char *key, size_t max_bytes);

/* Members that map names to values, with the limits that every dialect shares. */
struct map_limits {
    size_t count;
    size_t value_bytes;
    size_t total_bytes;
};

json_t *input_map(struct input *input, const char *field, struct map_limits limits);
json_t *input_env(struct input *input, const char *field, bool identifiers_only);
json_t *input_metadata(struct input *input);

/* These copy a value that has been checked into the arena. NULL gives an unset result, and what is
 * no string counts as "". */
struct text_list input_keep_list(struct input *input, const json_t *array);
struct text_map input_keep_map(struct input *input, const json_t *object);
struct opaque input_keep_opaque(struct input *input, const json_t *value);

/* Reads each of the schema's fields into a struct that is zero. */
void input_read_fields(struct input *input, struct message ret);
/* Reads one field as its type and its limits say. A list of text, a map and a real number need a
 * .read of their own. */
void input_read_plain(struct input *input, const struct field *field, void *member);
