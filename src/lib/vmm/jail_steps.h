/* What a new process does to lock itself in. Its parent has threads, so nothing here allocates or
 * takes a lock. Each step returns NULL, or what it failed to do with errno set. */
#pragma once

#include "lib/vmm/jail_plan.h"

const char *jail_enter_namespaces(int dir);
/* In a new mount namespace: keeps what is mounted from now on from showing on the host. */
const char *jail_make_mounts_private(void);
const char *jail_open_tap(int *ret);
/* A process with no capability can attach only to a tap that it owns. */
const char *jail_hand_over_tap(uid_t id);
const char *jail_enter_root(const struct jail_plan *plan, uid_t id);
/* Makes the working folder, which must be a mount, the root, and lets go of the old one. */
const char *jail_switch_root(void);
const char *jail_limit_resources(const struct jail_plan *plan);
/* Becomes the user id, unless berth lacks root or its user namespace lacks that id. */
const char *jail_drop_privileges(uid_t id);
const char *jail_install_filter(const struct syscall_program *filter);

struct jail_failure {
    int code;
    char step[60]; /* empty if none failed */
};

/* In place of _exit. */
_Noreturn void jail_exit(int status);
/* Sends the result of a step, with errno, as a struct jail_failure. */
_Noreturn void jail_report_and_exit(int parent, const char *step);

/* Like fork, with clone's flags, into the v2 cgroup unless that is -1. */
pid_t jail_clone(uint64_t flags, int cgroup);
/* Like fork, but the child is the first process of a new pid namespace, which belongs to the user
 * namespace user unless that is -1. cgroup is a v2 folder or -1. -1 with errno set on failure. */
pid_t jail_fork(int user, int cgroup);
