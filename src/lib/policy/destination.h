/* One destination of a network policy, and the profiles that stand for several. */
#pragma once

#include "lib/policy/scope.h"
#include "protocol/policy/network_policy.h"

/* Refuses an object that has a fault, as protocol/policy/network_policy.h defines that. */
static inline int refuse_fault(const char *path, const char *fault, struct error *err)
{
    return fault ? error_say(err, EINVAL, "%s%s", path, fault) : 0;
}

/* Checks a destination that is no profile. Errors name the field, which begins with path. The scope
 * borrows the destination's own path. */
int destination_read(const struct policy_destination *destination, const char *path,
                     struct scope *ret, struct error *err);

/* The destinations of a profile as people type them, with spaces between; or NULL. */
const char *profile_destinations(const char *name);
int profile_refuse(const char *what, struct error *err);
