/* Keeps a sandbox from acting once its node's lease has run out. Outside a cluster there is no
 * lease, and all of this allows everything. */
#pragma once

#include "keeper/monitor/keeper.h"

/* Looks for the lease, and starts to follow it. */
int fence_start(struct keeper *keeper, struct error *err);
bool fence_is_in_use(void);
/* EAGAIN with the reason "fenced" if the VM belongs to a sandbox and there is no lease. */
int fence_admit(struct error *err);
/* After a renewal, lets no call reach the guest before it has the time. */
void fence_await_thaw(void);

/* The rest is called with the lifecycle lock held. */

/* From the making of the VM and its network until before they are freed. */
int fence_guard(struct error *err);
void fence_let_go(void);

/* Before the guest's CPUs start: false if they must not. */
bool fence_lets_cpus_start(void);
void fence_note_cpus_stopped(void);
/* Whether the whole VMM is stopped by a signal, so that it answers nothing. */
bool fence_has_halted(void);
