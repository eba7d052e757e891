/* The warm pool: spare VMs of the default machine, which run and wait for a sandbox. */
#pragma once

#include "node/pool/boot_snapshot.h"

/* Starts the thread that keeps the pool full. */
int pool_start(const struct node *node, struct error *err);

/* False if no VM of this boot snapshot is waiting. */
bool pool_take(const struct boot_snapshot *boot_snapshot, struct spare_vm *ret);
/* Called once a create is done, so that the refill does not compete with it. */
void pool_refill(void);

/* Ends one waiting VM, to free its memory. False if there is none. */
bool pool_shed(void);
/* Ends the waiting VMs, and makes no more. */
void pool_drain(void);

int pool_ready_count(void);
