#include "protocol/keeper/stats.h"

#include "protocol/codec/schema.h"

SCHEMA(stats_request, FIELDS(FIELD(guest, OPTIONAL)));

SCHEMA(network_counters,
       FIELDS(FIELD(tx_bytes), FIELD(rx_bytes), FIELD(active_connections), FIELD(total_connections),
              FIELD(denied_connections), FIELD(gateway_up)));

SCHEMA(guest_usage, FIELDS(FIELD(pids_current, OPTIONAL), FIELD(pids_max, OPTIONAL),
                           FIELD(guest_memory_bytes, OPTIONAL), FIELD(guest_cache_bytes, OPTIONAL),
                           FIELD(disk_bytes, OPTIONAL), FIELD(disk_max_bytes, OPTIONAL)));

SCHEMA(sandbox_stats,
       FIELDS(OBJECT(network, network_counters), FIELD(vcpus), FIELD(memory_max_bytes),
              FIELD(cpu_usec), FIELD(memory_bytes), FIELD(running_commands),
              FIELD(last_command_activity_ms), FIELD(open_calls), FIELD(last_call_ms),
              FIELD(last_guest_activity_ms), EMBED(guest, guest_usage)));
