/* Typed reading of a URL's query. A fault has REASON_BAD_VALUE. */
#pragma once

#include "lib/http/target.h"

/* NULL if it is missing. A repeated parameter is refused: either reading could be the wrong one. */
int query_text(const struct http_target *target, const char *name, const char **ret,
               struct error *err);
/* The same, and it must be UTF-8. */
int query_utf8(const struct http_target *target, const char *name, const char **ret,
               struct error *err);
/* "true" or "false" in any letter case. *flag stays as it is if the parameter is missing. */
int query_flag(const struct http_target *target, const char *name, bool *flag, struct error *err);
