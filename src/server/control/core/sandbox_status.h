/* The rules by which a sandbox's state follows from its operations and the node's reports. */
#pragma once

#include "server/store/store.h"
#include "protocol/eviction.h"

#define REASON_VM_LOST "vm_lost"
#define REASON_RECOVERED "recovered"

/* Derives the state that clients see, and stores the row. In a transaction. */
int standing_save(struct store *store, struct standing *standing, struct error *err);

/* Takes in a status of the node protocol, if it is newer. True if anything changed. */
bool standing_observe(struct standing *standing, const json_t *status);
/* The same from a node that has just fetched the sandbox, and knows nothing of its past. */
void standing_arrive(struct standing *standing, const json_t *status);
void standing_explain(struct standing *standing, const char *reason, const char *message);
/* The node no longer has the sandbox. */
void standing_lose(struct standing *standing);
/* It should be running, and lost its VM. */
bool standing_needs_restart(const struct standing *standing);
/* It should be running, and was put away for a reason of protocol/eviction.h. */
bool standing_is_displaced(const struct standing *standing);

/* Where an operation leads, if operation_moves. */
enum sandbox_state goal_of(enum operation_kind kind);
