/* A request's target, split and percent-decoded. */
#pragma once

#include "lib/base/bytes.h"
#include "lib/base/error.h"

struct http_target {
    struct buffer path;  /* an encoded slash stays encoded, so it cannot make a segment */
    struct buffer query; /* each name and value, terminated */
};

/* Refuses bad escapes and NUL. Free the result either way. */
int http_target_parse(const char *text, struct http_target *ret, struct error *err);
void http_target_free(struct http_target *target);

/* Each parameter's name in turn, and NULL after the last. *position starts as 0. */
const char *http_query_next(const struct http_target *target, size_t *position,
                            const char **ret_value);
/* The first parameter of that name, or NULL. */
const char *http_query(const struct http_target *target, const char *name);
/* The same, but it first skips that many parameters of that name. */
const char *http_query_at(const struct http_target *target, const char *name, size_t skipped);
size_t http_query_count(const struct http_target *target, const char *name);
