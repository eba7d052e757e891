/* The kinds of field that the API's schemas have, beside those of protocol/codec/schema.h.
 *
 * In a body's schema, .read names a function that reads the member in place of input_read_plain.
 * Encoding and message_decode ignore it, as they ignore RULE and REQUIRE. */
#pragma once

#include "protocol/api/input_json.h"

/* Text that is NULL or "" is written as null. */
#define NULL_IF_EMPTY (NULLABLE | OMIT_EMPTY)

/* The member NAME_ms, a wall-clock time, written under the key NAME in RFC 3339. 0 is null. */
#define TIME(name) TIME_FIELD(name##_ms, #name, 0)
#define TIME_FIELD(member, name, flags) MILLISECONDS_(member, api_time_schema, name, flags)
/* Milliseconds in a view, written in seconds: "90s" or "1.500s". 0 is null. */
#define SECONDS(member, name) MILLISECONDS_(member, api_seconds_schema, name, 0)
/* Milliseconds in a body, which a client writes in any unit. .most must be whole days. */
#define DURATION(member, name, ...)                                                                \
    MILLISECONDS_(member, api_duration_schema, name, __VA_ARGS__, .read = read_duration)
/* A struct bytes, written under the key "data_base64". It is unset if its pointer is NULL. */
#define BASE64(member, ...)                                                                        \
    FIELD_OF(member, SHAPE_VALUE, _Generic(MEMBER_(member), struct bytes: api_base64_schema),      \
             NULL, __VA_ARGS__, .key = "data_base64")

/* A check among a body's fields, which runs in its turn. Its function gets the whole struct. */
#define RULE(function) RULE_("", function)
/* Like the flag REQUIRED, for a member whose absence is reported only after other faults. */
#define REQUIRE(key) RULE_(key, require_member)

/* Defines the schemas that PAGE_OF declares. */
#define PAGE_SCHEMA(view)                                                                          \
    WRAPPER_SCHEMA(view##_list, FIELDS(FIELD_OF(items, SHAPE_LIST, view##_schema, NULL, 0)));      \
    SCHEMA(view##_page, FIELDS(OBJECT(data, view##_list), FIELD(next_cursor, NULLABLE)))

typedef void member_reader(struct input *input, const struct field *field, void *member);

/* For .read: a struct text_map of variables, a struct opaque, and a struct text_list. */
member_reader read_env, read_metadata, read_secret_names;

/* The rest of this file makes the macros above work. */

member_reader read_duration, require_member;
const struct schema *api_time_schema(void), *api_seconds_schema(void), *api_duration_schema(void),
    *api_base64_schema(void);

#define MILLISECONDS_(member, schema, name, ...)                                                   \
    FIELD_OF(member, SHAPE_VALUE, _Generic(MEMBER_(member), int64_t: schema), NULL, __VA_ARGS__,   \
             .key = name)
#define RULE_(key, function)                                                                       \
    {key, 0, 0, SHAPE_VALUE, empty_schema, NULL, READ_ONLY | LENIENT, .read = function}
