#pragma once

#include "protocol/codec/json.h"

#define BUCKET_PATH_LIMIT 256
#define BUCKET_WORD_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-"

/* {scheme, authority, name, prefix}, or NULL. The prefix is empty or ends with a slash. */
json_t *bucket_url_parse(const char *text);
