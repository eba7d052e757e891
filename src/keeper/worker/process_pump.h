/* A thread for each running process, which moves its output and its exit from the guest to disk. */
#pragma once

#include "keeper/worker/process_table.h"

/* Needs the table's lock. A failure shows as PROCESS_REFUSED. */
void pump_start(struct process *process);
