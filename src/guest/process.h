/* The commands that the host runs, and the duties of process 1 towards all other processes. */
#pragma once

#include "protocol/link/link.h"

/* Call this once the root and /sys/fs/cgroup are mounted, and before there is a second thread. From
 * then on it reaps every child, so nothing else may wait for one. */
int process_init(struct error *err);

extern const struct link_handler process_handlers[];

/* SIGTERM to every process, up to 2 s of grace, then SIGKILL. */
void process_end_all(void);
