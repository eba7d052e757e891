/* Process, file and port calls. The monitor decides whether the guest may be called now, and then
 * gives the call to the worker, which answers the caller itself. */
#pragma once

#include "keeper/monitor/keeper.h"

/* connection is the node's. call->fd is the same, or else a caller's that the node handed over. */
void guest_call_pass_on(struct keeper *keeper, enum keeper_state state, struct call *call,
                        int connection);
