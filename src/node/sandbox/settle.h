/* Makes a sandbox's status true, from its folder and its processes. Every lifecycle step ends
 * here, as do a keeper's death and the node's start, so recovery is the everyday path. */
#pragma once

#include "node/sandbox/sandbox.h"

/* In a saved state that a rollback made: the disk, until it is moved into place. */
#define ROLLBACK_DISK "rollback-disk"

void sandbox_settle(struct sandbox *sandbox);

/* Takes a keeper whose VM is live, and settles the sandbox again when it exits. */
void sandbox_go_live(struct sandbox *sandbox, int keeper, enum sandbox_state state);

/* The arguments of vm.start for this sandbox. */
json_t *sandbox_start_arguments(const struct node *node, const json_t *record, const char *history);

/* At the node's start: clears what is half made, and settles every sandbox. */
void settle_all(const struct node *node);

/* Gives a live sandbox's keeper the policy in its record. */
int sandbox_enforce_policy(struct sandbox *sandbox, struct error *err);
