/* The routes of the native API. Each file here ends with the table of the routes that it serves.
 *
 * To add a route, write its handler and its line in one of those files, and describe it in the
 * folder openapi. A new body or view is a struct in protocol/api. */
#pragma once

#include "server/api/router.h"

/* What the dialect reads before a route's handler runs. */
enum needs {
    KEY = 1 << 0,           /* the header Idempotency-Key */
    BODY = 1 << 1,          /* a JSON object */
    OPTIONAL_BODY = 1 << 2, /* the same, or no body */
    LOOSE_BODY = 1 << 3,    /* anything; what is no JSON object counts as an empty one */
    WRITE_BODY = 1 << 4,    /* as BODY, with room for a file */
    BATCH_BODY = 1 << 5,    /* as BODY, with room for a batch of files */
};

/* The dialect puts the sandbox's id in request->sandbox, and any other id in request->object. */
#define SANDBOX "/v1/sandboxes/{sandbox_id}"
#define PROCESS SANDBOX "/processes/{process_id}"
#define SNAPSHOT "/v1/snapshots/{snapshot_id}"
#define VOLUME "/v1/volumes/{volume_id}"
#define NODE "/v1/nodes/{node_id}"
#define SESSION "/v1/sessions/{session_id}"

extern const struct route native_admin_routes[], native_attach_routes[], native_diff_routes[],
    native_event_routes[], native_file_routes[], native_monitoring_routes[], native_node_routes[],
    native_orphan_routes[], native_port_routes[], native_process_routes[], native_project_routes[],
    native_sandbox_routes[], native_secret_routes[], native_server_routes[],
    native_snapshot_routes[], native_storage_routes[], native_template_job_routes[],
    native_template_routes[];
