/* Freezes a guest before its writes can fail for want of room on the host, and thaws it when there
 * is room again. A guest that sees such a failure may lose its whole filesystem. freeze.c has the
 * thresholds. */
#pragma once

#include "keeper/monitor/keeper.h"

/* A thread, whose argument is the keeper. It also keeps the keeper's condition up to date. */
void *disk_guard_run(void *keeper);

/* As vmm_save_ahead, which takes long and fills the disk, but the guest stays guarded. The
 * lifecycle lock is held. */
int disk_guard_save_ahead(struct keeper *keeper, int folder);
