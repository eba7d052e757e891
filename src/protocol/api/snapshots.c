#include "protocol/api/snapshots.h"

#include "protocol/api/fields_json.h"

SCHEMA(checkpoint_body, FIELDS(FIELD(name, OPTIONAL, .least = 1, .most = SNAPSHOT_MAX_NAME)));

SCHEMA(schedule_body, FIELDS(DURATION(interval_ms, "interval", OPTIONAL),
                             FIELD(keep, OPTIONAL, .least = 1, .most = SCHEDULE_MAX_KEEP)));

SCHEMA(rollback_body, FIELDS(FIELD(snapshot_name, .least = 1, .most = SNAPSHOT_MAX_NAME),
                             FIELD(auto_restart, OPTIONAL), REQUIRE("snapshot_name")));

SCHEMA(snapshot_view,
       FIELDS(FIELD(id), FIELD(sandbox_id), FIELD(snapshot_type), FIELD(state),
              FIELD(label, NULL_IF_EMPTY), FIELD(retention_tier), FIELD(size_bytes, NULLABLE),
              OBJECT(resources, resources_view), FIELD(template, NULL_IF_EMPTY),
              FIELD(template_digest, NULL_IF_EMPTY), FIELD(stored_in),
              FIELD(failure_reason, NULL_IF_EMPTY), TIME(created_at), WHOLE(whole)));
PAGE_SCHEMA(snapshot_view);

SCHEMA(fork_view, FIELDS(FIELD(snapshot_id), LIST(children, operation_handle)));

SCHEMA(relative_view,
       FIELDS(FIELD(id), FIELD(type), FIELD(name, NULLABLE), FIELD(retention_tier, NULLABLE),
              FIELD(state), FIELD(parent_id, NULLABLE), TIME(created_at), WHOLE(whole)));
SCHEMA(tree_view, FIELDS(LIST(nodes, relative_view)));

SCHEMA(change_view, FIELDS(FIELD(path), FIELD(change), FIELD(file_type), FIELD(size_bytes),
                           FIELD(mode), WHOLE(whole)));
SCHEMA(diff_view, FIELDS(LIST(changes, change_view)));
