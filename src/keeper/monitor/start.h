/* vm.start, a keeper's first call: boot, restore or adopt a VM, and meet its guest. Both steps run
 * on the main thread, with the lifecycle lock held. After a failure the caller ends the keeper. */
#pragma once

#include "keeper/monitor/keeper.h"

/* Makes or finds the sandbox's cgroup, joins it, and starts the worker. No thread may have started:
 * that is what lets the monitor join a v1 cgroup without a wait. */
int keeper_prepare(struct keeper *keeper, const struct vm_start *request, struct error *err);
int keeper_start_vm(struct keeper *keeper, const struct vm_start *request, struct error *err);
