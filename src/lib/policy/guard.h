/* What no sandbox's policy can open: special addresses, and the host's own. Only the operator's
 * settings resolve and open_ranges make exceptions. */
#pragma once

#include "lib/policy/access.h"

/* The address that the operator gave this name, if any. */
bool guard_resolve(const struct operator_settings *settings, const char *name, struct address *ret);

/* Opening a network does not open the host that stands in it: that takes its exact address. */
bool guard_is_opened(struct text_list ranges, const struct address *address, bool is_own);

/* Why the policy or the guard refuses a target, whose address must be known: EACCES, or 0 if they
 * do not. is_own says whether the address is one of the host's. */
int guard_check(const struct access *access, const struct operator_settings *settings,
                struct target target, bool is_own, struct error *err);
