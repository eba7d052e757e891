#include "protocol/vmm/firecracker.h"

#include "protocol/codec/schema.h"

SCHEMA(firecracker_token_bucket, FIELDS(FIELD(size), FIELD(refill_time)));

SCHEMA(firecracker_rate_limiter, FIELDS(OBJECT(bandwidth, firecracker_token_bucket, OPTIONAL),
                                        OBJECT(ops, firecracker_token_bucket, OPTIONAL)));

SCHEMA(firecracker_drive,
       FIELDS(FIELD(drive_id), FIELD(path_on_host, OPTIONAL), FIELD(is_root_device, OPTIONAL),
              FIELD(is_read_only, OPTIONAL), FIELD(cache_type, OPTIONAL),
              OBJECT(rate_limiter, firecracker_rate_limiter, OPTIONAL)));

SCHEMA(firecracker_interface,
       FIELDS(FIELD(iface_id), FIELD(host_dev_name, OPTIONAL), FIELD(guest_mac, OPTIONAL),
              OBJECT(rx_rate_limiter, firecracker_rate_limiter, OPTIONAL),
              OBJECT(tx_rate_limiter, firecracker_rate_limiter, OPTIONAL)));

SCHEMA(firecracker_vsock, FIELDS(FIELD(guest_cid), FIELD(uds_path)));

SCHEMA(firecracker_machine_config,
       FIELDS(FIELD(vcpu_count), FIELD(mem_size_mib), FIELD(track_dirty_pages)));

SCHEMA(firecracker_boot_source,
       FIELDS(FIELD(kernel_image_path), FIELD(initrd_path), FIELD(boot_args)));

SCHEMA(firecracker_action, FIELDS(FIELD(action_type)));

SCHEMA(firecracker_memory_backend, FIELDS(FIELD(backend_type), FIELD(backend_path)));

SCHEMA(firecracker_snapshot_load,
       FIELDS(FIELD(snapshot_path), OBJECT(mem_backend, firecracker_memory_backend),
              FIELD(resume_vm, OPTIONAL)));

SCHEMA(firecracker_snapshot_create,
       FIELDS(FIELD(snapshot_type, OPTIONAL), FIELD(snapshot_path), FIELD(mem_file_path)));

SCHEMA(firecracker_vm, FIELDS(FIELD(state)));

SCHEMA(firecracker_register_change, FIELDS(FIELD(name, .key = "register"), FIELD(bitmap)));

SCHEMA(firecracker_leaf_change, FIELDS(FIELD(leaf), FIELD(subleaf), FIELD(flags),
                                       LIST(modifiers, firecracker_register_change)));

SCHEMA(firecracker_cpu_config, FIELDS(LIST(cpuid_modifiers, firecracker_leaf_change)));

SCHEMA(firecracker_answer, FIELDS(FIELD(state, LENIENT), FIELD(fault_message, OPTIONAL | LENIENT)));
