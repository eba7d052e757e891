/* The calls that move an existing sandbox between states. */
#pragma once

#include "node/sandbox/sandbox.h"

/* Brings a sandbox to running from any state, keeping its memory if it has any. */
int sandbox_run(struct sandbox *sandbox, struct error *err);

/* Suspends a live sandbox for a reason of protocol/eviction.h. */
int sandbox_evict(const struct node *node, const struct uuid *id, const char *reason,
                  struct error *err);

/* Serves a call by running a step on its sandbox, and replies with the sandbox's report. The step
 * must be repeatable, since it runs again if the keeper dies meanwhile. */
typedef int lifecycle_step(struct sandbox *sandbox, const struct lifecycle_request *request,
                           struct error *err);
int lifecycle_serve(const struct node *node, struct call *call, lifecycle_step *step,
                    struct error *err);
