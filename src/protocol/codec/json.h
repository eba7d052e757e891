/* JSON trees. Only protocol/ uses them: the rest of berth sees the structs of codec.h. */
#pragma once

#include <jansson.h>

#include "lib/base/file.h"

#define auto_json __attribute__((cleanup(json_release)))

static inline void json_release(json_t **value)
{
    json_decref(*value);
}

/* Members of an object, which may be NULL. A missing or mistyped one gives the fallback. */
const char *json_get_text(const json_t *object, const char *key, const char *fallback);
int64_t json_get_integer(const json_t *object, const char *key, int64_t fallback);
bool json_get_flag(const json_t *object, const char *key, bool fallback);

/* A string from any bytes: what is not UTF-8, and NUL, becomes U+FFFD. */
json_t *json_from_bytes(struct bytes bytes);

/* An object or array, with no duplicate keys. */
int json_parse(struct bytes text, json_t **ret, struct error *err);
/* The same for a value of any type. */
int json_parse_any(struct bytes text, json_t **ret, struct error *err);
/* Compact, or with jansson's flags. */
void json_append_to(struct buffer *buffer, const json_t *value);
void json_append_with(struct buffer *buffer, const json_t *value, size_t flags);
