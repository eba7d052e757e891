#pragma once

#include "guest/process_plan.h"

/* The kernel could not put a process in that cgroup. */
#define SPAWN_BAD_GROUP (-EBUSY)

/* Starts the plan as a new session in the cgroup, and returns once it has executed its program.
 * *ret_pid is set before the child can end, so the thread that reaps it always knows the pid. */
int spawn(const struct plan *plan, const int stdio[3], bool terminal, int cgroup, pid_t *ret_pid,
          struct error *err);
