/* What the keeper asks of its guest as a whole. The lifecycle lock is held. */
#pragma once

#include "keeper/keeper.h"

/* Generous, since a crowded emulator can be a hundred times slower than an idle KVM host. */
#define GUEST_BOOT_TIMEOUT_MS 300000
#define GUEST_ANSWER_TIMEOUT_MS 90000

int guest_connect(struct keeper *keeper, int timeout_ms, struct error *err);

/* Sets the clock and reseeds; and sets identity, {hostname, env}, if it is not NULL. */
int guest_prepare(struct keeper *keeper, const json_t *identity, struct error *err);

/* After a boot: installs the authority that the machine names. */
int guest_trust(struct keeper *keeper, struct error *err);

/* Waits a bounded time: a hung guest must not prevent a suspend or a stop. */
void guest_sync(struct keeper *keeper, bool for_stop);

/* Stop and start the guest's CPUs, and mend the link where that cuts it. Without a lease, a thaw
 * is put off until there is one. */
int guest_freeze(struct keeper *keeper, struct error *err);
int guest_thaw(struct keeper *keeper, struct error *err);

/* Takes a guest that nobody uses yet through a command, to warm the paths that one needs. */
int guest_warm_up(struct keeper *keeper, struct error *err);
