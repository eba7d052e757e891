#include "protocol/e2b/sandbox_views.h"

#include "protocol/api/fields_json.h"
#include "protocol/e2b/lists_json.h"

SCHEMA(e2b_sandbox_identity,
       FIELDS(FIELD(sandbox_id, .key = "sandboxID"), FIELD(template_id, .key = "templateID"),
              FIELD(alias), FIELD(client_id, .key = "clientID"),
              FIELD(envd_version, .key = "envdVersion"), FIELD(domain)));

SCHEMA(e2b_access_tokens, FIELDS(FIELD(envd, OPTIONAL, .key = "envdAccessToken"),
                                 FIELD(traffic, OPTIONAL, .key = "trafficAccessToken")));

SCHEMA(e2b_sandbox_access,
       FIELDS(EMBED(identity, e2b_sandbox_identity), EMBED(tokens, e2b_access_tokens)));

SCHEMA(e2b_sandbox_summary,
       FIELDS(EMBED(identity, e2b_sandbox_identity), TIME_FIELD(started_at_ms, "startedAt", 0),
              TIME_FIELD(end_at_ms, "endAt", 0), FIELD(vcpus, .key = "cpuCount"),
              FIELD(memory_mib, .key = "memoryMB"), FIELD(disk_mib, .key = "diskSizeMB"),
              FIELD(state), FIELD(metadata), LIST(mounts, e2b_mount, .key = "volumeMounts"),
              FIELD(paused_retention, NULLABLE, .key = "pausedRetentionSeconds"),
              FIELD(expires_at, NULLABLE, .key = "expiresAt")));

BARE_LIST_SCHEMA(e2b_sandbox_list, e2b_sandbox_summary);

SCHEMA(e2b_lifecycle,
       FIELDS(FIELD(auto_resume, .key = "autoResume"), FIELD(on_timeout, .key = "onTimeout")));

SCHEMA(e2b_sandbox_detail,
       FIELDS(EMBED(summary, e2b_sandbox_summary),
              FIELD(has_internet, .key = "allowInternetAccess"), OBJECT(network, e2b_network_view),
              OBJECT(lifecycle, e2b_lifecycle), EMBED(tokens, e2b_access_tokens)));

SCHEMA(e2b_fork_outcome,
       FIELDS(POINTER(sandbox, e2b_sandbox_access, OPTIONAL), POINTER(error, e2b_error, OPTIONAL)));

BARE_LIST_SCHEMA(e2b_fork_outcomes, e2b_fork_outcome);

SCHEMA(e2b_metrics_sample,
       FIELDS(TIME_FIELD(time_ms, "timestamp", 0), FIELD(time_s, .key = "timestampUnix"),
              FIELD(cpu_percent, .key = "cpuUsedPct"), FIELD(memory_used, .key = "memUsed"),
              FIELD(memory_total, .key = "memTotal"), FIELD(memory_cache, .key = "memCache"),
              FIELD(disk_used, .key = "diskUsed"), FIELD(disk_total, .key = "diskTotal"),
              FIELD(vcpus, .key = "cpuCount")));

BARE_LIST_SCHEMA(e2b_metrics_samples, e2b_metrics_sample);

SCHEMA(e2b_log_line, FIELDS(TIME_FIELD(time_ms, "timestamp", 0), FIELD(line)));

SCHEMA(e2b_log_entry, FIELDS(TIME_FIELD(time_ms, "timestamp", 0), FIELD(message), FIELD(level),
                             OBJECT(fields, empty)));

SCHEMA(e2b_logs_v1, FIELDS(LIST(lines, e2b_log_line, .key = "logs"),
                           LIST(entries, e2b_log_entry, .key = "logEntries")));

SCHEMA(e2b_logs_v2,
       FIELDS(LIST(logs, e2b_log_entry), LIST(entries, e2b_log_entry, .key = "logEntries")));

SCHEMA(e2b_snapshot_view, FIELDS(FIELD(snapshot_id, .key = "snapshotID"), FIELD(names)));

BARE_LIST_SCHEMA(e2b_snapshot_list, e2b_snapshot_view);

struct text_map e2b_metadata_of(struct opaque metadata, struct arena *arena)
{
    auto_json json_t *tree = message_to_json(opaque_message(&metadata));
    struct text_map map = {0};
    const char *key;
    json_t *value;

    json_object_foreach (tree, key, value) {
        auto_free char *spelled = json_is_string(value) ? NULL : json_dumps(value, JSON_ENCODE_ANY);

        LIST_ADD(arena, &map,
                 {arena_text(arena, key),
                  arena_text(arena, spelled ? spelled : json_string_value(value))});
    }
    return map;
}
