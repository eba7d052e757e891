#include "golden.h"
#include "protocol/keeper/calls.h"
#include "protocol/keeper/ended.h"
#include "protocol/keeper/stats.h"
#include "protocol/vmm/engine_sources.h"
#include "protocol/vmm/firecracker.h"
#include "protocol/vmm/jail_records.h"
#include "protocol/vmm/protection.h"
#include "protocol/vmm/qmp.h"
#include "protocol/vmm/vmm_build.h"

const struct golden keeper_goldens[] = {
    GOLDEN("keeper/qemu_build", vmm_build, SAME_BYTES),
    /* The release wrote these members in another order. Digests sort them. */
    GOLDEN("keeper/firecracker_build", vmm_build, SAME_MEMBERS),
    GOLDEN("keeper/firecracker_binary", firecracker_binary, SAME_BYTES),
    GOLDEN("keeper/vmm_host", vmm_host, SAME_BYTES),
    GOLDEN("keeper/protection", protection, SAME_BYTES),
    GOLDEN("keeper/stats_request", stats_request, SAME_MEMBERS),
    GOLDEN("keeper/stats", sandbox_stats, SAME_BYTES),
    GOLDEN("keeper/ended", sandbox_end, SAME_BYTES),
    GOLDEN("keeper/engine_sources", engine_sources, SAME_BYTES),
    GOLDEN("keeper/vm_start", vm_start, SAME_MEANING),
    GOLDEN("keeper/vm_claim", vm_start, SAME_MEANING),
    GOLDEN("keeper/vm_set_policy", vm_policy, SAME_MEANING),
    GOLDEN("keeper/vm_status", vm_status, SAME_BYTES),
    GOLDEN("keeper/vm_watch", vm_watch, SAME_BYTES),
    GOLDEN("keeper/vm_condition", vm_condition, SAME_BYTES),
    GOLDEN("keeper/vm_snapshot", vm_snapshot, SAME_BYTES),
    GOLDEN("keeper/vm_copy_disk", vm_copy_disk, SAME_BYTES),
    GOLDEN("keeper/vm_suspend", vm_suspend, SAME_MEANING),
    GOLDEN("keeper/vm_stop", vm_stop, SAME_BYTES),
    GOLDEN("keeper/hand_over", hand_over, SAME_BYTES),
    GOLDEN("keeper/qmp_command", qmp_command, SAME_BYTES),
    GOLDEN("keeper/qmp_message", qmp_message, DECODES),
    GOLDEN("keeper/cgroup_plan", cgroup_plan, SAME_BYTES),
    GOLDEN("keeper/jail_process", jail_process, SAME_BYTES),
    GOLDEN("keeper/firecracker_drive", firecracker_drive, SAME_BYTES),
    GOLDEN("keeper/firecracker_interface", firecracker_interface, SAME_BYTES),
    GOLDEN("keeper/firecracker_vsock", firecracker_vsock, SAME_BYTES),
    GOLDEN("keeper/firecracker_machine_config", firecracker_machine_config, SAME_BYTES),
    GOLDEN("keeper/firecracker_boot_source", firecracker_boot_source, SAME_BYTES),
    GOLDEN("keeper/firecracker_action", firecracker_action, SAME_BYTES),
    GOLDEN("keeper/firecracker_snapshot_load", firecracker_snapshot_load, SAME_BYTES),
    GOLDEN("keeper/firecracker_snapshot_create", firecracker_snapshot_create, SAME_BYTES),
    GOLDEN("keeper/firecracker_vm", firecracker_vm, SAME_BYTES),
    GOLDEN("keeper/firecracker_cpu_config", firecracker_cpu_config, SAME_BYTES),
    GOLDEN("keeper/firecracker_answer", firecracker_answer, DECODES),
    {0},
};
