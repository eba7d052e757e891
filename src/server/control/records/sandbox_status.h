/* The rules by which a sandbox's state follows from its operations and its node's reports. */
#pragma once

#include "protocol/eviction.h"
#include "protocol/node/sandbox_calls.h"
#include "server/store/sandboxes.h"

#define REASON_RECOVERED "recovered"

/* Derives the state that clients see, and stores the row. In a transaction. */
int sandbox_status_save(struct store *store, struct sandbox_status *status, struct error *err);

/* Takes in a node's report, if that is newer than the last one. True if anything changed. */
bool sandbox_status_observe(struct sandbox_status *status, const struct sandbox_report *report);
/* The same from a node that has just fetched the sandbox, and knows nothing of its past. */
void sandbox_status_arrive(struct sandbox_status *status, const struct sandbox_report *report);
void sandbox_status_explain(struct sandbox_status *status, const char *reason, const char *message);
/* Marks the sandbox as failed, because its node no longer has it. */
void sandbox_status_lose(struct sandbox_status *status);
/* Whether the sandbox should be running, and has lost its VM. */
bool sandbox_status_needs_restart(const struct sandbox_status *status);
/* Whether it should be running, and was paused or suspended for a reason of protocol/eviction.h. */
bool sandbox_status_is_evicted(const struct sandbox_status *status);

/* The state that an operation leads to. operation_moves must be true of the kind. */
enum sandbox_state operation_goal(enum operation_kind kind);
/* Whether a sandbox in this state has a VM. */
bool state_is_live(enum sandbox_state state);
