/* Stopping the guest's CPUs, and deciding when the host's disk calls for that. The lifecycle lock
 * is held. guest.h has the thaw. */
#pragma once

#include "keeper/monitor/keeper.h"

/* How often the free room is looked at when little is left. */
#define DISK_GLANCE_MS 20

int guest_freeze(struct keeper *keeper, struct error *err);

int64_t disk_free_bytes(const struct keeper *keeper);
/* Whether the guest's CPUs must be stopped now, for want of room. */
bool disk_is_too_full(struct keeper *keeper);
/* Freezes a guest whose CPUs run, if that is so. True if the guest then waits for room. */
bool freeze_if_disk_is_too_full(struct keeper *keeper);
