/* Changing a sandbox's timeout or time limit; protocol/store/idle_policy.h says what those are. */
#pragma once

#include "protocol/api/limits.h"
#include "server/control/core/idempotency.h"
#include "server/control/records/idle_rules.h"

/* Replaces the idle policy with this timeout, counted from now. The idle action is kept. */
int control_set_timeout(struct control *control, const struct caller *caller, const char *sandbox,
                        int64_t timeout_ms, const struct idempotency *idempotency,
                        struct sandbox_record *ret, struct error *err);

/* Gives the sandbox a time limit of this length from now. One that had none is deleted at its end.
 * With only_extends, a limit is never shortened and none is begun. */
int control_set_time_limit(struct control *control, const struct caller *caller,
                           const char *sandbox, int64_t length_ms, bool only_extends,
                           struct error *err);
