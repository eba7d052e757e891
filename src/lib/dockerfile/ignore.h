/* The patterns of a .dockerignore file. Paths are relative, with no "." step. */
#pragma once

#include "protocol/codec/json.h"

/* An array of patterns; one that takes files back in starts with "!". */
json_t *ignore_parse(struct bytes text);
/* Whether the pattern matches the path or a folder above it. "**" matches any number of steps. */
bool ignore_matches(const char *pattern, const char *path);
/* The last pattern that matches decides. */
bool ignore_excludes(const json_t *patterns, const char *path);
/* Whether something in an excluded folder may be taken back in. */
bool ignore_has_exceptions(const json_t *patterns);

/* With "." and ".." resolved as if at a root, and no slash at either end. The caller frees it. */
char *path_simplified(const char *path);
