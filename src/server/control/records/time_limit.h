/* A sandbox's time limit; protocol/store/idle_policy.h says what that is. */
#pragma once

#include "server/control/core/caller.h"
#include "server/store/store.h"

/* In a transaction: starts a limit of this length now. It keeps the action of the one before, and
 * deletes the sandbox if there was none. */
int time_limit_start(struct store *store, const struct sandbox_record *sandbox, int64_t length_ms,
                     struct error *err);
/* In the transaction that queues a wake or a start. */
int time_limit_renew_if_over(struct store *store, const struct caller *caller, const char *id,
                             struct error *err);
