/* Works out a sandbox's state from its folder and its processes. Every lifecycle step ends here, as
 * do a keeper's death and the node's start, so recovery uses the same code as everyday work. */
#pragma once

#include "node/sandbox/sandbox.h"

/* In a saved state that a rollback made: the disk, until it is moved into place. */
#define ROLLBACK_DISK "rollback-disk"

void sandbox_settle(struct sandbox *sandbox);

/* Takes a keeper whose VM is live, and settles the sandbox again when it exits. */
void sandbox_go_live(struct sandbox *sandbox, int keeper, enum sandbox_state state);

/* The request that starts or claims a VM for this record, from which it borrows. */
struct vm_start sandbox_start_request(const struct node *node,
                                      const struct sandbox_document *record,
                                      enum guest_history history, struct arena *arena);

/* At the node's start: clears what is half made, and settles every sandbox. */
void settle_all(const struct node *node);

/* Gives a live sandbox's keeper the policy in its record. */
int sandbox_enforce_policy(struct sandbox *sandbox, struct error *err);
