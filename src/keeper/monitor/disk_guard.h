/* Freezes a guest before its writes can fail for want of room on the host, and thaws it when there
 * is room again. A guest that sees such a failure may lose its whole filesystem. */
#pragma once

#include "keeper/monitor/keeper.h"
#include "protocol/condition.h"

/* How often the room is looked at when little is left. */
#define DISK_GLANCE_MS 20

/* A thread, whose argument is the keeper. It also keeps the keeper's condition up to date. */
void *disk_guard_run(void *keeper);

/* The rest is called with the lifecycle lock held. */

/* Whether the guest's CPUs must be stopped now. */
bool disk_guard_objects(struct keeper *keeper);
/* Freezes a guest whose CPUs run, if that is so. True if the guest then waits for room. */
bool disk_guard_intervene(struct keeper *keeper);
/* As vmm_save_ahead, which takes long and fills the disk, but the guest stays guarded. */
int disk_guard_save_ahead(struct keeper *keeper, int folder);
