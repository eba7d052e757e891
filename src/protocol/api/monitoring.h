/* The native API's views of what a sandbox uses, of its network log and of changes of state. */
#pragma once

#include "protocol/api/page.h"
#include "protocol/policy/network_log.h"

struct stats_view {
    const char *sandbox_id, *cpu_max;
    int64_t udp_active_mappings, bytes_forwarded;
    /* What is not known is null. */
    struct optional_integer cpu_usage_usec, memory_max, memory_current, host_memory_bytes, pids_max,
        pids_current, network_tx_bytes, network_rx_bytes;
    struct optional_flag net_gateway_reachable;
    struct optional_integer tcp_active_connections, tcp_total_connections, tcp_denied_connections;
    struct opaque whole;
};

struct network_entry_view {
    struct network_entry entry; /* whose time_ms is 0 */
    int64_t time_ms;
    struct opaque whole;
};

struct state_change_view {
    int64_t id, time_ms;
    const char *sandbox_id;
    const char *name; /* or NULL */
    const char *state;
    const char *state_reason, *state_message; /* or NULL */
    struct opaque whole;
};

MESSAGE(stats_view);
MESSAGE(network_entry_view);
MESSAGE(state_change_view);
PAGE_OF(network_entry_view);
PAGE_OF(state_change_view);
