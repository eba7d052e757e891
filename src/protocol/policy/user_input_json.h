/* Reads the policies and secrets that users write. Nothing here fails. A member of the wrong type
 * becomes a value that is present and invalid, so that lib/policy refuses it in the same words as
 * any other bad value of that member. Generated clients write null for what they leave out, so a
 * null counts as missing. */
#pragma once

#include "lib/base/text_list.h"
#include "protocol/codec/json.h"

/* NULL if it is missing. */
const json_t *user_member(const json_t *object, const char *key);
/* NULL if it is missing, and "" if it is no string. */
const char *user_text(const json_t *object, const char *key, struct arena *arena);
/* Unset if it is missing, and empty if it is no array. An item that is no string is "". */
struct text_list user_text_list(const json_t *object, const char *key, struct arena *arena);
/* 0 if it is missing, and -1 if it is no integer above 0. */
int64_t user_count(const json_t *object, const char *key);

/* NULL if the value is an object with only known members, whose list ends with NULL. Otherwise it
 * is the rest of an error after the value's path, such as ".prot is not a known field". */
const char *user_object_fault(const json_t *value, const char *const known[], struct arena *arena);
