/* What vmm.c asks of each VMM's driver, and what the drivers have in common. */
#pragma once

#include "keeper/monitor/vmm/spec.h"
#include "lib/vmm/jail.h"

struct vmm {
    const struct vmm_driver *driver;
    int dir; /* borrowed */
    struct worker *worker;
    int64_t memory_bytes;
    struct jail jail;
    int first_link; /* a pipe to the agent that was opened before the guest ran, or -1 */
    int64_t resume_count;
};

/* The functions are as those of vmm.h. */
struct vmm_driver {
    const char *name;
    const char *memory_file; /* where its jail has a snapshot's memory */
    bool pause_cuts_link;
    bool can_stall;
    int timeout_ms; /* for any of the worker's commands to it */
    /* What the VMM may use beyond the guest's memory, under KVM and under emulation. */
    int overhead_mib, emulated_overhead_mib;
    int (*boot)(struct vmm *vmm, const struct vmm_spec *spec, struct error *err);
    int (*restore)(struct vmm *vmm, const struct vmm_spec *spec, const char *snapshot,
                   struct error *err);
    /* Gives the worker a connection to the VMM. */
    int (*attach)(struct vmm *vmm, struct error *err);
    /* Returns a pipe to the agent. */
    int (*open_link)(struct vmm *vmm, int timeout_ms, struct error *err);
    int (*save_ahead)(struct vmm *vmm, int folder, struct error *err);
    int (*save)(struct vmm *vmm, int folder, int ahead, struct error *err);
};

struct cgroup_limits driver_limits(const struct vmm_driver *driver, const struct machine *machine);

/* Starts the VMM. The plan comes with argv, mounts, devices, descriptors and filter; this adds the
 * rest. */
int driver_launch(struct vmm *vmm, const struct vmm_spec *spec, struct jail_plan plan,
                  struct error *err);

/* Has the worker speak to the VMM, as child_call does. */
int driver_command(struct vmm *vmm, struct keeper_command command, struct fd_list fds,
                   struct keeper_reply *ret, struct error *err);

/* For a VMM that maps its memory_file privately. The first gives the descriptor that vmm_save_ahead
 * does. The second leaves an exact "memory" in the folder, while nothing writes to the guest's. */
int driver_copy_memory(struct vmm *vmm, int folder, struct error *err);
int driver_finish_memory(struct vmm *vmm, int folder, int ahead, struct error *err);
