/* The jail that every VMM runs in. docs/security.md lists what it does and why. */
#pragma once

#include "lib/vmm/jail_plan.h"

/* As root, a VMM's user and group are this plus its pid. No distribution hands out these ids. */
#define JAIL_ID_BASE 0x70000000
/* The folder, within a VM's own, for the jail's records and the driver's files. */
#define VM_FOLDER "vm"

struct jail {
    pid_t pid;
    int pidfd; /* readable once the process has exited */
};

/* Makes an empty VM_FOLDER in dir and the sandbox's cgroup, in place of any that were left.
 * Whatever the result, and at whatever instant the caller dies, jail_sweep removes all that this
 * and jail_start have made. */
int jail_prepare(int dir, const struct cgroup_limits *vmm_limits, struct sandbox_cgroup *into,
                 struct error *err);
/* In place of jail_prepare, for a VMM that an earlier keeper left; ESRCH if it is gone. Trouble
 * with the cgroup only leaves into empty, since that must not cost a running VM. */
int jail_reopen(int dir, const struct cgroup_limits *vmm_limits, struct sandbox_cgroup *into,
                struct error *err);

/* Returns once the program runs. It outlives the caller, which may have threads. */
int jail_start(const struct jail_plan *plan, struct jail *ret, struct error *err);

/* Starts one of berth's own programs in dir and in a cgroup, with no environment and with fds as
 * its descriptors from 0 up; -1 leaves a number closed. The program confines itself. Until it
 * changes its user it dies with the calling thread, so it cannot act as root in a later keeper's
 * folder. This does not wait for it: if it cannot be run, it exits with JAIL_EXEC_FAILED. */
int jail_start_own(const char *program, const char *const *argv, int dir, const int *fds,
                   int fd_count, const struct cgroup_entry *cgroup, struct jail *ret,
                   struct error *err);
#define JAIL_EXEC_FAILED 127

/* The process that jail_start left in dir; ESRCH if it is gone. */
int jail_find(int dir, struct jail *ret, struct error *err);
int jail_namespaces(const struct jail *jail, struct namespaces *ret, struct error *err);
bool jail_has_exited(const struct jail *jail, int timeout_ms);
/* False for an adopted process, whose exit status only its parent can see. */
bool jail_exited_cleanly(const struct jail *jail);
/* Opens an entry of the process's folder in /proc for reading. */
int jail_open_proc(const struct jail *jail, const char *name, struct error *err);

/* Kills the process, if there is one, and waits for it. */
void jail_kill(struct jail *jail);
/* The same for the process recorded in dir; then removes its cgroup and VM_FOLDER. */
void jail_sweep(int dir);
/* The same for a caller that is in that cgroup, and leaves it first. */
void jail_leave_and_sweep(int dir);
