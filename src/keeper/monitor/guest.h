/* What the keeper asks of its guest as a whole. The lifecycle lock is held. */
#pragma once

#include "keeper/monitor/keeper.h"

/* Generous, since a crowded emulator can be a hundred times slower than an idle KVM host. */
#define GUEST_BOOT_TIMEOUT_MS 300000
#define GUEST_ANSWER_TIMEOUT_MS 90000

int guest_connect(struct keeper *keeper, int timeout_ms, struct error *err);

/* Sets the clock and reseeds; and sets the identity, if it is not NULL. */
int guest_prepare(struct keeper *keeper, const struct guest_identity *identity, struct error *err);

/* After a boot: installs the authority that the machine names. */
int guest_trust(struct keeper *keeper, struct error *err);

/* Waits a bounded time: a hung guest must not prevent a suspend or a stop. It fails only if the
 * host's disk is full, since the guest then holds data that it can still write later. */
int guest_sync(struct keeper *keeper, bool for_stop, struct error *err);

/* Starts the CPUs of a frozen guest, and mends the link where the freeze cut it. Without a lease,
 * or room on the host's disk, that is put off until there is. A failure ends the keeper, since a
 * guest that cannot go on must not be shown as running. */
int guest_thaw_or_fail(struct keeper *keeper, struct error *err);

/* Takes a guest that nobody uses yet through a command, to warm the paths that one needs. */
int guest_warm_up(struct keeper *keeper, struct error *err);
