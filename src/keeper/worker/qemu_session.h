/* The worker's half of the QEMU driver: it speaks to the VMM, as the monitor's half commands. */
#pragma once

#include "keeper/confined/monitor_link.h"

/* Takes COMMAND_ATTACH_QEMU first, and then each COMMAND_VMM_*. */
int qemu_session_run(struct command *command, struct error *err);
