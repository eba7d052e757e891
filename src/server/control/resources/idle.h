/* Applying idle policies and time limits; protocol/store/idle_policy.h has the policy itself. */
#pragma once

#include "server/control/core/caller.h"

#define IDLE_MIN_MS 1000
#define IDLE_MAX_MS ((int64_t)3650 * 24 * 3600 * 1000)
#define IDLE_MAX_STAGES 100

/* When the sandbox's time limit, or else its timeout, is due; 0 if neither is. */
int64_t idle_expiry(const struct sandbox_record *sandbox);

/* Gives the sandbox a time limit of this length from now. One that had none is deleted at its end.
 * With only_extends, a limit is never shortened and none is begun. */
int control_set_time_limit(struct control *control, const struct caller *caller,
                           const char *sandbox, int64_t length_ms, bool only_extends,
                           struct error *err);

/* The forms with JSON trees, until their last caller has gone. */

json_t *idle_from_timeout(int64_t timeout_ms, bool deletes);
bool idle_deletes(const json_t *idle);
json_t *idle_from_lease(int64_t length_ms, enum operation_kind action, bool wakes_on_access);
int control_set_lease(struct control *control, const struct caller *caller, const char *sandbox,
                      int64_t length_ms, bool only_extends, struct error *err);
