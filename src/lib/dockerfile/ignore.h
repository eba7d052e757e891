/* The patterns of a .dockerignore file. Paths are relative, with no "." step. */
#pragma once

#include "lib/base/text_list.h"

/* A pattern that takes files back in starts with "!". */
struct text_list ignore_parse(struct bytes text, struct arena *arena);
/* Whether the pattern matches the path or a folder above it. "**" matches any number of steps. */
bool ignore_matches(const char *pattern, const char *path);
/* The last pattern that matches decides. */
bool ignore_excludes(struct text_list patterns, const char *path);
/* Whether something in an excluded folder may be taken back in. */
bool ignore_has_exceptions(struct text_list patterns);

/* With "." and ".." resolved as if at a root, and no slash at either end. The caller frees it. */
char *path_simplified(const char *path);
