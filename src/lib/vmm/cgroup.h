/* A cgroup for each sandbox, beneath the one that berth is in, on v2 or v1:
 *
 *   berth-vm-ID/            no process; its limits are the sum of those of its parts
 *   berth-vm-ID/vmm/        the VMM
 *   berth-vm-ID/confined/   the worker, the dialler, the gateway and the signer
 *   berth-vm-ID/monitor/    the keeper's monitor
 *
 * The first two parts have limits of their own, so whatever a guest makes them use, the monitor's
 * share is left for enforcing the lease and for saving the guest. Where the host does not let berth
 * make a cgroup, the sandbox runs without; `berth doctor` tells the operator. */
#pragma once

#include "protocol/vmm/jail_records.h"

#define CGROUP_MOUNT "/sys/fs/cgroup"

enum controller {
    CONTROLLER_MEMORY,
    CONTROLLER_CPU,
    CONTROLLER_PIDS,
    CONTROLLER_COUNT
};

enum cgroup_part {
    CGROUP_VMM,
    CGROUP_CONFINED,
    CGROUP_MONITOR,
    CGROUP_PART_COUNT
};

struct cgroup_limits {
    int64_t memory_bytes;
    int cpu_percent;
    int threads;
};

/* How a new process gets in. Moving a whole process waits for an RCU grace period, and neither of
 * these ways does. */
struct cgroup_entry {
    int unified;                 /* for CLONE_INTO_CGROUP, or -1 */
    int tasks[CONTROLLER_COUNT]; /* v1: the lone thread writes "0" to each that is not -1 */
};

struct sandbox_cgroup {
    struct cgroup_entry parts[CGROUP_PART_COUNT];
    bool limited[CONTROLLER_COUNT];
};

#define CGROUP_ENTRY_NONE {-1, {-1, -1, -1}}
#define SANDBOX_CGROUP_NONE                                                                        \
    {                                                                                              \
        {                                                                                          \
            CGROUP_ENTRY_NONE, CGROUP_ENTRY_NONE, CGROUP_ENTRY_NONE                                \
        }                                                                                          \
    }
#define auto_sandbox_cgroup __attribute__((cleanup(sandbox_cgroup_close)))

void sandbox_cgroup_close(struct sandbox_cgroup *cgroup);

/* Names a new cgroup without making it, so that the names can be stored first. */
struct cgroup_plan cgroup_plan_new(struct arena *arena);
/* The same for a given /proc/self/cgroup. */
struct cgroup_plan cgroup_plan_from(const char *membership, const char *name, struct arena *arena);

/* Makes what is missing of the plan; into starts as SANDBOX_CGROUP_NONE. running_vmm is 0, or the
 * pid of a VMM to move to its part: berth's first release ran it at the top. */
int cgroup_create(const struct cgroup_plan *plan, const struct cgroup_limits *vmm_limits,
                  pid_t running_vmm, struct sandbox_cgroup *into, struct error *err);
/* Moves a process with one thread, on v1. Safe between clone and exec. 0, or -1 with errno set. */
int cgroup_join(const struct cgroup_entry *entry);
/* Moves the calling process on v2, which takes some milliseconds. */
int cgroup_join_unified(const struct cgroup_entry *entry, struct error *err);
/* Moves the calling process out of the plan's cgroup, to where berth's other processes are. */
int cgroup_leave(const struct cgroup_plan *plan, struct error *err);
/* Removes whatever part of the plan exists. */
void cgroup_remove(const struct cgroup_plan *plan);

/* For the server to call once, before it starts any child. Cgroup v2 limits only the children of a
 * cgroup with no process of its own, so this moves the caller into a leaf. After a failure VMs
 * still run, without those limits. */
int vmm_prepare_host(struct error *err);
/* Tells the operator how to mend such a failure. */
const char *vmm_cgroup_advice(void);

/* Moves the caller into a leaf of that v2 cgroup, a folder that must exist. Keepers and VMs that it
 * starts then outlive the cgroup that it came from. */
int vmm_move_to_cgroup(const char *path, struct error *err);
