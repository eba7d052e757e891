/* VMMs as the node and the CLI see them: choosing one, and dealing with a VM from outside its
 * keeper. keeper/monitor/vmm runs them. */
#pragma once

#include "lib/vmm/jail.h"
#include "protocol/link/guest_machine.h"
#include "protocol/vmm/vmm_build.h"

/* The operator's words, "auto" included. */
struct vmm_preference {
    const char *vmm;
    const char *accel;
    bool allow_unfiltered; /* a Firecracker whose seccomp filter is empty */
};

/* Chooses the VMM for new VMs, and never by booting one. Where vmm is "auto", QEMU stands in for a
 * Firecracker that is missing or cannot be used. */
int vmm_choose_build(int node_dir, const struct vmm_preference *preference, struct vmm_build *ret,
                     struct error *err);

/* Changes whenever Firecracker is installed, replaced or set aside. The caller frees it. */
char *vmm_installation_stamp(int node_dir);

struct vmm_usage {
    int64_t cpu_usec;
    int64_t memory_bytes; /* resident, and shared with no other VM */
};

int vmm_measure(const struct jail *jail, struct vmm_usage *ret, struct error *err);
int vmm_signal(const struct jail *jail, int number, struct error *err);

/* In the rest, dir is the VM's folder. */

int vmm_usage_in(int dir, struct vmm_usage *ret, struct error *err);
/* Stops the process of a VM that has no keeper. The keeper that adopts it lets it go on. */
int vmm_stop_until_adopted(int dir, struct error *err);
/* Removes what a keeper has left, at whatever instant it ended: the VM, its cgroup and VM_FOLDER.
 */
void vmm_sweep(int dir);
