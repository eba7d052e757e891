/* Starts, calls and ends keepers. A keeper is known by a pidfd, and dir is its VM's folder. */
#pragma once

#include "node/state.h"
#include "protocol/keeper/calls.h"
#include "protocol/keeper/folder.h"

/* Spawns a keeper and makes its vm.start call, with the node's limits added to the request. Returns
 * the pidfd. A failure leaves no keeper, and leaves a VM only if the keeper was killed. */
int keeper_start(const struct node *node, int dir, const struct vm_start *request,
                 struct error *err);

/* The keeper that an earlier node started here, or -1. */
int keeper_find(int dir);

/* A call in two halves. The first returns the connection, and the second ignores the result. */
int keeper_ask(int dir, struct rpc rpc, struct error *err);
int keeper_await(int connection, struct error *err);

int keeper_call(int dir, struct rpc rpc, struct error *err);
int keeper_call_within(int dir, struct rpc rpc, int timeout_ms, struct error *err);

/* Passes a call's request and connection to the keeper, which then replies in the node's place.
 * Returns a descriptor that becomes readable once the keeper has served the call. */
int keeper_hand_over(int dir, struct call *call, struct error *err);

bool keeper_has_exited(int keeper);
void keeper_kill(int keeper);
/* Waits for a keeper that is ending, kills it if it lingers, and closes the pidfd. */
void keeper_reap(int *keeper);
/* Ends the keeper, if there is one, and the VM. The guest gets no chance to shut down. */
void keeper_dismiss(int dir, int *keeper);
