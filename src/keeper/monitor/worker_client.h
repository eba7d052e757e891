/* The monitor's worker, and what it has reported. Nothing that it says is trusted further than its
 * own sandbox: a false report can at worst freeze or end that sandbox. */
#pragma once

#include "keeper/monitor/child.h"

struct worker {
    struct child *child;
    int dir; /* borrowed */
    /* Eventfds that count the reports of trouble on the link, and of a halt on the console. A halt
     * ends no VMM, and root in the guest can print the same words. */
    int troubles, halts;
    _Atomic bool has_seen_filesystem_failure;
    _Atomic int64_t stalled_after; /* the number of a resume, or -1 */
};

/* VM_FOLDER must exist. The worker lasts as long as the monitor's process. */
int worker_start(int dir, const struct cgroup_entry *cgroup, struct worker **ret,
                 struct error *err);

/* An end of the console's pipe, to give to the VMM. access is O_WRONLY or O_RDWR. The pipe has a
 * name, so that a later keeper can take over; while there is none, output waits in the pipe. */
int console_open_writer(int dir, int access, struct error *err);

/* A command with no descriptor, and no result but success or failure. */
int worker_do(struct worker *worker, struct keeper_command command, struct error *err);
/* Starts a call of one of the agent's operations. Returns as child_begin does. */
int worker_begin_guest_call(struct worker *worker, uint16_t operation, struct bytes fields,
                            int timeout_ms, struct error *err);
/* Makes the whole call. */
int worker_call_guest(struct worker *worker, uint16_t operation, struct bytes fields,
                      int timeout_ms, struct error *err);
/* As link_trouble. It asks the worker only if that has reported trouble. */
int worker_check_link(struct worker *worker, struct error *err);
