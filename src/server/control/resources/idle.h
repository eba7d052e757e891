/* What happens to a sandbox that nobody uses. An idle policy is
 *
 *   {stages: [{source, after_ms, action}], wakes_on_access?, wakes_on_command?,
 *    lease?: {ends_at_ms, length_ms, action}, timeout_ms?, auto_lifecycle?}
 *
 * A stage's action (pause, suspend, stop or delete) is due after so long without activity of its
 * source (access, command or guest). A lease's is due at its end, however busy the sandbox is, if
 * that has a VM. The last two members only say how the client put it. */
#pragma once

#include "server/control/control.h"
#include "server/store/records.h"

#define IDLE_DEFAULT_MS ((int64_t)6 * 3600 * 1000)
#define IDLE_MIN_MS 1000
#define IDLE_MAX_MS ((int64_t)3650 * 24 * 3600 * 1000)
#define IDLE_MAX_STAGES 100

/* One stage, on access. A timeout of 0 gives the default one, after which only a wake wakes the
 * sandbox; after any other, an access does. */
json_t *idle_from_timeout(int64_t timeout_ms, bool deletes);

/* Of a policy that is a timeout: whether it deletes, and when it is due, or 0. */
bool idle_deletes(const json_t *idle);
int64_t idle_expiry(const struct sandbox_record *sandbox);

/* A policy that is only a lease, from now. */
json_t *idle_from_lease(int64_t length_ms, enum operation_kind action, bool wakes_on_access);

/* Gives the sandbox a lease of this length from now. One that had none is deleted at its end. With
 * only_extends, a lease is never shortened and none is begun. */
int control_set_lease(struct control *control, const struct caller *caller, const char *sandbox,
                      int64_t length_ms, bool only_extends, struct error *err);
