#pragma once

#include "guest/process_table.h"

/* Starts the command of a LINK_PROCESS_RUN, or finds the one that already has its id. */
int command_start(struct bytes request, struct command **ret, struct error *err);
/* Needs the lock, once the command has started. */
void command_resize(struct command *command, struct bytes request);
