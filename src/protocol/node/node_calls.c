#include "protocol/node/node_calls.h"

#include "protocol/codec/schema.h"

static int check_scope(void *value, struct arena *arena, struct error *err)
{
    const struct call_scope *scope = value;

    return catalog_check_name("project", scope->project, err);
}

SCHEMA(call_scope,
       FIELDS(FIELD(project, OPTIONAL, .fallback_text = DEFAULT_PROJECT),
              FIELD(valid_until_ms, OPTIONAL)),
       .check = check_scope);

SCHEMA(node_capacity, FIELDS(FIELD(live_sandboxes), FIELD(max_sandboxes), FIELD(promised_mib),
                             FIELD(max_memory_mib), FIELD(room_mib), FIELD(ample), FIELD(leaving),
                             FIELD(shortage, OPTIONAL)));

SCHEMA(node_info,
       FIELDS(FIELD(vmm), FIELD(accel), FIELD(vmm_version), FIELD(pool_ready), FIELD(pool_size),
              FIELD(node), FIELD(run), FIELD(name), EMBED(capacity, node_capacity), FIELD(clock_ms),
              FIELD(boot, OPTIONAL), FIELD(until_ms, OPTIONAL), FIELD(orphans, OPTIONAL),
              FIELD(templates, OPTIONAL), OBJECT(host, vmm_host, OPTIONAL),
              FIELD(host_class, OPTIONAL), FIELD(heartbeat, OPTIONAL)));

SCHEMA(lease_grant, FIELDS(FIELD(heartbeat, OPTIONAL), FIELD(store_every_ms, OPTIONAL),
                           FIELD(until_ms, OPTIONAL), FIELD(boot, OPTIONAL)));

SCHEMA(node_runtime,
       FIELDS(OBJECT(vmm, vmm_build, .key = "engine"), LIST(protections, protection)));

SCHEMA(watch_reply, FIELDS(LIST(sandboxes, sandbox_report, REQUIRED)));

SCHEMA(node_storage_request, FIELDS(FIELD(project, OPTIONAL, .fallback_text = DEFAULT_PROJECT)));
SCHEMA(node_filesystem,
       FIELDS(FIELD(type), FIELD(reflinks), FIELD(total_bytes), FIELD(free_bytes)));
SCHEMA(node_storage_item, FIELDS(FIELD(kind), FIELD(id), FIELD(bytes), FIELD(exclusive_bytes)));
SCHEMA(node_storage, FIELDS(OBJECT(filesystem, node_filesystem), LIST(items, node_storage_item)));

SCHEMA(node_collect_request, FIELDS(FIELD(unused_ms, OPTIONAL)));
SCHEMA(node_collect_reply, FIELDS(FIELD(freed_bytes)));

SCHEMA(node_check_request, FIELDS(FIELD(repair)));
SCHEMA(node_finding, FIELDS(FIELD(path), FIELD(problem), FIELD(repaired)));
SCHEMA(node_check_reply,
       FIELDS(LIST(findings, node_finding), FIELD(sandboxes), FIELD(snapshots), FIELD(volumes)));
