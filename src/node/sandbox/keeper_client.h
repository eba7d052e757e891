/* Starting, calling and ending keepers. A keeper is known by a pidfd; dir is its folder. */
#pragma once

#include "lib/base/uuid.h"
#include "node/state.h"
#include "protocol/keeper/folder.h"

/* Spawns a keeper and makes its vm.start call, to which this adds the node's settings. Returns the
 * pidfd. After a failure neither a keeper nor a VM is left. */
int keeper_start(const struct node *node, int dir, json_t *arguments, struct error *err);

/* The keeper that an earlier node started here, or -1. */
int keeper_find(int dir);

/* A call in two halves, with a descriptor between them. */
int keeper_ask(int dir, const char *call, json_t *arguments, struct error *err);
int keeper_await(int call, struct error *err);

int keeper_call(int dir, const char *call, json_t *arguments, json_t **ret, struct error *err);
int keeper_call_within(int dir, const char *call, json_t *arguments, json_t **ret, int timeout_ms,
                       struct error *err);

/* Passes a caller's connection and request to the keeper. Returns a descriptor, which becomes
 * readable once the keeper has served it. */
int keeper_hand_over(int dir, int caller, const json_t *request, struct error *err);

bool keeper_has_exited(int keeper);
void keeper_kill(int keeper);
/* Waits for a keeper that is ending, kills it if it lingers, and closes the pidfd. */
void keeper_reap(int *keeper);
/* Ends the keeper, if there is one, and the VM, without a word to the guest. */
void keeper_dismiss(int dir, int *keeper);
