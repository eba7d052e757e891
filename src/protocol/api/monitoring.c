#include "protocol/api/monitoring.h"

#include "protocol/api/fields_json.h"

SCHEMA(stats_view,
       FIELDS(FIELD(sandbox_id), FIELD(cpu_max), FIELD(udp_active_mappings), FIELD(bytes_forwarded),
              FIELD(cpu_usage_usec), FIELD(memory_max), FIELD(memory_current),
              FIELD(host_memory_bytes), FIELD(pids_max), FIELD(pids_current),
              FIELD(network_tx_bytes), FIELD(network_rx_bytes), FIELD(net_gateway_reachable),
              FIELD(tcp_active_connections), FIELD(tcp_total_connections),
              FIELD(tcp_denied_connections), WHOLE(whole)));

SCHEMA(network_entry_view, FIELDS(EMBED(entry, network_entry), TIME(time), WHOLE(whole)));
PAGE_SCHEMA(network_entry_view);

SCHEMA(state_change_view,
       FIELDS(FIELD(id), TIME(time), FIELD(sandbox_id), FIELD(name, NULLABLE), FIELD(state),
              FIELD(state_reason, NULL_IF_EMPTY), FIELD(state_message, NULLABLE), WHOLE(whole)));
PAGE_SCHEMA(state_change_view);
