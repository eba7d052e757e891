/* The bodies of the calls of Firecracker's API that berth makes. A PATCH sets only what it changes.
 */
#pragma once

#include "protocol/codec/codec.h"

/* How long Firecracker may take to answer. The longest call writes and syncs all of the memory. */
#define FIRECRACKER_TIMEOUT_MS (10 * 60 * 1000)

/* A size of 0 lifts the limit. */
struct firecracker_token_bucket {
    int64_t size;
    int64_t refill_time; /* in milliseconds */
};

struct firecracker_rate_limiter {
    struct firecracker_token_bucket bandwidth, ops;
};

/* /drives/ID */
struct firecracker_drive {
    const char *drive_id, *path_on_host;
    struct optional_flag is_root_device, is_read_only;
    const char *cache_type;
    struct firecracker_rate_limiter rate_limiter;
};

/* /network-interfaces/ID */
struct firecracker_interface {
    const char *iface_id, *host_dev_name, *guest_mac;
    struct firecracker_rate_limiter rx_rate_limiter, tx_rate_limiter;
};

/* /vsock */
struct firecracker_vsock {
    int64_t guest_cid;
    const char *uds_path;
};

/* /machine-config */
struct firecracker_machine_config {
    int64_t vcpu_count, mem_size_mib;
    bool track_dirty_pages;
};

/* /boot-source */
struct firecracker_boot_source {
    const char *kernel_image_path, *initrd_path, *boot_args;
};

/* /actions */
struct firecracker_action {
    const char *action_type;
};

struct firecracker_memory_backend {
    const char *backend_type, *backend_path;
};

/* /snapshot/load */
struct firecracker_snapshot_load {
    const char *snapshot_path;
    struct firecracker_memory_backend mem_backend;
    bool resume_vm;
};

/* /snapshot/create */
struct firecracker_snapshot_create {
    const char *snapshot_type; /* "Diff", or "Full", which NULL means too */
    const char *snapshot_path, *mem_file_path;
};

/* /vm */
struct firecracker_vm {
    const char *state;
};

struct firecracker_register_change {
    const char *name;
    const char *bitmap; /* "0b" and a character for each bit from the highest: 0 clears, x leaves */
};

struct firecracker_leaf_change {
    const char *leaf, *subleaf;
    int64_t flags;
    struct {
        LIST_MEMBERS(struct firecracker_register_change);
    } modifiers;
};

/* /cpu-config */
struct firecracker_cpu_config {
    struct {
        LIST_MEMBERS(struct firecracker_leaf_change);
    } cpuid_modifiers;
};

/* What berth reads of any reply's body. */
struct firecracker_answer {
    char state[32];            /* of GET / */
    const char *fault_message; /* of a refusal */
};

MESSAGE(firecracker_token_bucket);
MESSAGE(firecracker_rate_limiter);
MESSAGE(firecracker_drive);
MESSAGE(firecracker_interface);
MESSAGE(firecracker_vsock);
MESSAGE(firecracker_machine_config);
MESSAGE(firecracker_boot_source);
MESSAGE(firecracker_action);
MESSAGE(firecracker_memory_backend);
MESSAGE(firecracker_snapshot_load);
MESSAGE(firecracker_snapshot_create);
MESSAGE(firecracker_vm);
MESSAGE(firecracker_register_change);
MESSAGE(firecracker_leaf_change);
MESSAGE(firecracker_cpu_config);
MESSAGE(firecracker_answer);
