/* The URL of the bucket, and the variables that may hold its credentials. */
#pragma once

#include "protocol/config/bucket_url.h"

#define BUCKET_PATH_LIMIT 256
#define BUCKET_WORD_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-"

#define BUCKET_VARIABLES {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"}

/* NULL if the text is no such URL. */
const struct bucket_url *bucket_url_parse(const char *text, struct arena *arena);

/* Overwrites and removes those variables, so that neither a child nor /proc shows them. */
void bucket_forget_environment(void);
