/* sandbox.stats: what a sandbox's VM uses, and when it was last at work. */
#pragma once

#include "protocol/call.h"

struct stats_request {
    bool guest; /* ask the guest too */
};

struct network_counters {
    int64_t tx_bytes, rx_bytes;
    int64_t active_connections, total_connections, denied_connections;
    bool gateway_up;
};

/* What only the guest knows. All is unset unless it was asked, and answered within a second. */
struct guest_usage {
    struct optional_integer pids_current, pids_max;
    struct optional_integer guest_memory_bytes, guest_cache_bytes;
    struct optional_integer disk_bytes, disk_max_bytes;
};

struct sandbox_stats {
    struct network_counters network;
    int64_t vcpus, memory_max_bytes;
    int64_t cpu_usec;
    int64_t memory_bytes; /* resident, and shared with no other VM */
    int64_t running_commands, last_command_activity_ms;
    int64_t open_calls, last_call_ms;
    int64_t last_guest_activity_ms;
    struct guest_usage guest;
};

MESSAGE(stats_request);
MESSAGE(network_counters);
MESSAGE(guest_usage);
MESSAGE(sandbox_stats);

CALL_TYPES(SANDBOX_STATS, sandbox_stats, stats_request, sandbox_stats);
