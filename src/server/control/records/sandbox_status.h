/* The rules by which a sandbox's state follows from its operations and the node's reports. */
#pragma once

#include "protocol/eviction.h"
#include "server/store/store.h"

#define REASON_RECOVERED "recovered"

/* Derives the state that clients see, and stores the row. In a transaction. */
int sandbox_status_save(struct store *store, struct sandbox_status *status, struct error *err);

/* Takes in a status of the node protocol, if it is newer. True if anything changed. */
bool sandbox_status_observe(struct sandbox_status *status, const json_t *report);
/* The same from a node that has just fetched the sandbox, and knows nothing of its past. */
void sandbox_status_arrive(struct sandbox_status *status, const json_t *report);
void sandbox_status_explain(struct sandbox_status *status, const char *reason, const char *message);
/* The node no longer has the sandbox. */
void sandbox_status_lose(struct sandbox_status *status);
/* It should be running, and lost its VM. */
bool sandbox_status_needs_restart(const struct sandbox_status *status);
/* It should be running, and was put away for a reason of protocol/eviction.h. */
bool sandbox_status_is_evicted(const struct sandbox_status *status);

/* Where an operation leads, if operation_moves. */
enum sandbox_state operation_goal(enum operation_kind kind);
