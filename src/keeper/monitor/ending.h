/* The keeper's end. The lifecycle lock is held throughout, so that no call finds the VM gone. */
#pragma once

#include "keeper/monitor/keeper.h"
#include "protocol/keeper/ended.h"

/* Writes SANDBOX_ENDED. */
void keeper_record_end(struct keeper *keeper, const char *state, const char *reason,
                       const char *message);
/* Ends the VM, the network and the worker, and closes the logs. keeper_exit comes next. */
void keeper_end(struct keeper *keeper);
_Noreturn void keeper_exit(struct keeper *keeper);
