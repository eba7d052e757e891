/* One destination of a SPACE policy. Errors name the field, which begins with path. */
#pragma once

#include "lib/policy/scope.h"

/* Generated clients write null for what was left out. */
const json_t *policy_member(const json_t *object, const char *key);
int policy_check_object(const json_t *value, const char *path, const char *const fields[],
                        struct error *err);

/* Of one that is no profile. The caller frees ret->path, also after a failure. */
int destination_read(const json_t *destination, const char *path, struct scope *ret,
                     struct error *err);

/* The destinations of a profile as people type them, with spaces between; or NULL. */
const char *profile_destinations(const char *name);
int profile_refuse(const char *what, struct error *err);
