/* Keeps a sandbox from acting once its node's lease has run out. Outside a cluster there is no
 * lease, and all of this allows everything. */
#pragma once

#include "keeper/monitor/keeper.h"

/* How often the lease is looked at while it has run out. */
#define FENCE_GLANCE_MS 100

/* Looks for the lease, and starts to enforce it. */
int fence_start(struct keeper *keeper, struct error *err);
bool fence_is_in_use(void);
/* EAGAIN with REASON_FENCED if the VM belongs to a sandbox and there is no lease. */
int fence_admit(struct error *err);
/* Takes in a renewal, and does what needs no lifecycle lock. True if the lease has run out. */
bool fence_catch_up(void);
/* The lease's end as last read, on the clock of clock_boot_ms. */
int64_t fence_until_ms(void);
/* Sleeps by that clock, which also counts the time that the host sleeps. */
void fence_sleep_until(int64_t boot_ms);

/* The rest is called with the lifecycle lock held. */

/* From the making of the VM and its network until before they are freed. */
int fence_guard(struct error *err);
void fence_let_go(void);

/* Before the guest's CPUs start: false if they must not. */
bool fence_lets_cpus_start(void);
void fence_note_cpus_stopped(void);
/* Around a save, in which the VMM of a stopped guest has work to do. */
void fence_note_saving(bool is_saving);
/* Whether the whole VMM is stopped by a signal, so that it answers nothing. */
bool fence_has_halted(void);
