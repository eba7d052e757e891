/* The calls with which the node drives a keeper's VM. docs/protocols.md describes them. A keeper
 * outlives an upgrade of its node, so these only ever gain fields. */
#pragma once

#include "protocol/call.h"
#include "protocol/node/machine.h"
#include "protocol/policy/sandbox_policy.h"

/* The node adds this to a call that it forwards. The caller's connection follows the request. */
struct hand_over {
    bool handed_over;
};

/* Both are NULL for a VM that has no network yet. */
struct vm_policy {
    const struct sandbox_policy *policy;
    const struct operator_settings *operator_settings;
};

/* How the guest's memory relates to the output logs in the sandbox's folder. */
enum guest_history {
    HISTORY_UNSET,     /* the keeper takes it for HISTORY_FRESH */
    HISTORY_FRESH,     /* booted, or made from a template: it runs no command */
    HISTORY_CONTINUED, /* woken or adopted: it goes on where the logs end */
    HISTORY_BRANCHED,  /* forked or rolled back: it goes on from another point */
};

struct output_limits {
    int64_t process_bytes;
    int64_t sandbox_bytes;
};

/* Each is for one second, and 0 is no limit. Only Firecracker limits the network. */
struct vmm_rates {
    int64_t disk_bytes;
    int64_t disk_operations;
    int64_t network_bytes; /* in each direction */
};

/* The request of vm.start. vm.claim takes the same, and reads only identity and network. */
struct vm_start {
    struct machine machine;
    const struct guest_identity *identity; /* NULL for a VM that waits in the pool, or a helper */
    enum guest_history history;
    struct vm_policy network;
    const char *restore; /* a snapshot's path from the keeper's folder, or NULL */
    bool adopt;          /* take over the VM that an earlier keeper left */
    bool helper;         /* it serves one diff or file call, so it is not warmed up */
    struct output_limits output;
    struct vmm_rates rates;
    int64_t disk_reserve_bytes;
};

struct vm_status {
    bool paused;
};

struct vm_watch {
    struct optional_integer disk_reserve_bytes;
};

/* vm.watch gives one such reply for each change. */
struct vm_condition {
    const char *condition; /* one of protocol/condition.h, or empty */
};

/* A file or folder that vm.snapshot copies into the draft while the guest stands still. */
struct snapshot_companion {
    const char *path;  /* from the keeper's folder */
    const char *name;  /* in the draft */
    const char *place; /* where the node moves it afterwards, or NULL; the keeper ignores this */
};

struct snapshot_companion_list {
    LIST_MEMBERS(struct snapshot_companion);
};

struct vm_snapshot {
    struct snapshot_companion_list companions;
};

struct vm_copy_disk {
    bool end_processes;
};

struct vm_suspend {
    bool hurry;          /* do not wait for the guest to sync its disk */
    const char *evicted; /* a reason of protocol/eviction.h, or NULL */
};

struct vm_stop {
    bool kill; /* do not wait for the guest */
};

MESSAGE(hand_over);
MESSAGE(vm_policy);
MESSAGE(output_limits);
MESSAGE(vmm_rates);
MESSAGE(vm_start);
MESSAGE(vm_status);
MESSAGE(vm_watch);
MESSAGE(vm_condition);
MESSAGE(snapshot_companion);
MESSAGE(vm_snapshot);
MESSAGE(vm_copy_disk);
MESSAGE(vm_suspend);
MESSAGE(vm_stop);

CALL_TYPES(VM_START, vm_start, vm_start, empty);
CALL_TYPES(VM_CLAIM, vm_claim, vm_start, empty);
CALL_TYPES(VM_STATUS, vm_status, empty, vm_status);
CALL_TYPES(VM_WATCH, vm_watch, vm_watch, vm_condition);
CALL_TYPES(VM_SET_POLICY, vm_set_policy, vm_policy, empty);
CALL_TYPES(VM_PAUSE, vm_pause, empty, empty);
CALL_TYPES(VM_RESUME, vm_resume, empty, empty);
CALL_TYPES(VM_SNAPSHOT, vm_snapshot, vm_snapshot, empty);
CALL_TYPES(VM_COPY_DISK, vm_copy_disk, vm_copy_disk, empty);
CALL_TYPES(VM_SUSPEND, vm_suspend, vm_suspend, empty);
CALL_TYPES(VM_STOP, vm_stop, vm_stop, empty);
