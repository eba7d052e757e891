#include "protocol/api/admin.h"

#include "protocol/api/fields_json.h"

SCHEMA(shutdown_body, FIELDS(FIELD(wake_later)));
SCHEMA(check_body, FIELDS(FIELD(repair)));

SCHEMA(server_view,
       FIELDS(FIELD(vmm), FIELD(accel), FIELD(vmm_version), FIELD(pool_ready), FIELD(pool_size),
              FIELD(run), FIELD(live_sandboxes), FIELD(max_sandboxes), FIELD(promised_mib),
              FIELD(max_memory_mib), FIELD(room_mib), FIELD(version), FIELD(domain), FIELD(project),
              WHOLE(whole)));

SCHEMA(finding_view, FIELDS(FIELD(path), FIELD(problem), FIELD(repaired), WHOLE(whole)));
SCHEMA(check_view, FIELDS(LIST(findings, finding_view)));
SCHEMA(system_logs_view, FIELDS(FIELD(console), FIELD(host)));

SCHEMA(filesystem_view,
       FIELDS(FIELD(type), FIELD(reflinks), FIELD(total_bytes), FIELD(free_bytes)));
SCHEMA(storage_item_view, FIELDS(FIELD(kind), FIELD(id), FIELD(bytes), FIELD(exclusive_bytes),
                                 FIELD(name, OPTIONAL), FIELD(node_id, OMIT_EMPTY)));
SCHEMA(storage_view,
       FIELDS(OBJECT(filesystem, filesystem_view), LIST(items, storage_item_view), WHOLE(whole)));
SCHEMA(freed_view, FIELDS(FIELD(freed_bytes)));

SCHEMA(node_view, FIELDS(FIELD(sandboxes), FIELD(unsafe), FIELD(pinned), FIELD(volumes), FIELD(id),
                         FIELD(name), FIELD(status), FIELD(draining), FIELD(vmm, NULLABLE),
                         FIELD(accel, NULLABLE), FIELD(host_class, NULLABLE), FIELD(live_sandboxes),
                         FIELD(pool_ready), FIELD(promised_mib), FIELD(max_memory_mib),
                         FIELD(room_mib), TIME(status_since), WHOLE(whole)));
PAGE_SCHEMA(node_view);

SCHEMA(orphan_view,
       FIELDS(FIELD(id), FIELD(kind), FIELD(sandbox_id, NULLABLE), FIELD(project, NULLABLE),
              FIELD(name, NULLABLE), FIELD(node_id, NULL_IF_EMPTY), FIELD(size_bytes),
              TIME(created_at), WHOLE(whole)));
PAGE_SCHEMA(orphan_view);
