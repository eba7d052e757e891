/* The one matcher of request paths. A pattern is a prefix of whole segments, in which a segment of
 * one star stands for any one segment. Servers disagree about many spellings, so there are two
 * questions: whether every server puts a path beneath a pattern, and whether any might. */
#pragma once

#include "lib/base/bytes.h"

#define PATH_PATTERN_LIMIT 512

/* Starts with a slash, and has only spellings that all servers read alike. */
bool path_is_pattern(const char *text);

/* A path is a request's target as it was sent, undecoded. A query on it is ignored. */
bool path_surely_matches(const char *pattern, struct bytes path);
bool path_may_match(const char *pattern, struct bytes path);

/* Whether all that inner matches is matched by outer. */
bool path_pattern_includes(const char *outer, const char *inner);
