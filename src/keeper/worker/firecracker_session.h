/* The worker's half of the Firecracker driver: it speaks to the VMM, as the monitor's half
 * commands. */
#pragma once

#include "keeper/confined/monitor_link.h"

/* Takes COMMAND_ATTACH_FIRECRACKER first, and then each COMMAND_VMM_*. */
int firecracker_session_run(struct command *command, struct error *err);
