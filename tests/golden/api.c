#include "golden.h"
#include "protocol/api/admin.h"
#include "protocol/api/audit.h"
#include "protocol/api/files.h"
#include "protocol/api/frames.h"
#include "protocol/api/monitoring.h"
#include "protocol/api/ports.h"
#include "protocol/api/projects.h"
#include "protocol/api/sandboxes.h"
#include "protocol/api/secrets.h"
#include "protocol/api/snapshots.h"
#include "protocol/api/templates.h"
#include "protocol/api/volumes.h"

#define VIEW(name) GOLDEN("api/" #name, name, SAME_BYTES)
#define BODY(name) GOLDEN("api/" #name, name, SAME_MEANING)

const struct golden api_goldens[] = {
    VIEW(ok_view),
    VIEW(error_view),
    VIEW(nested_error_view),
    VIEW(port_error_view),
    VIEW(operation_view),
    VIEW(operation_handle),
    VIEW(operation_event_view),
    VIEW(fork_view),
    VIEW(sandbox_view),
    VIEW(sandbox_view_page),
    VIEW(timeout_view),
    VIEW(snapshot_view),
    VIEW(tree_view),
    VIEW(change_view),
    VIEW(volume_view_page),
    VIEW(command_view),
    VIEW(process_view),
    VIEW(stream_frame),
    VIEW(stat_view),
    VIEW(listing_view),
    VIEW(written_view),
    VIEW(session_view),
    VIEW(exposure_reply),
    VIEW(exposures_reply),
    VIEW(project_view),
    VIEW(token_view),
    VIEW(server_view),
    VIEW(check_view),
    VIEW(system_logs_view),
    VIEW(storage_view),
    VIEW(freed_view),
    VIEW(node_view),
    VIEW(orphan_view),
    VIEW(secret_view),
    VIEW(reference_view),
    VIEW(stats_view),
    VIEW(network_entry_view),
    VIEW(state_change_view),
    VIEW(template_view),
    VIEW(job_event),
    VIEW(layer_found_view),
    VIEW(layer_view),
    VIEW(audit_line),
    BODY(client_frame),
    BODY(create_body),
    BODY(fork_body),
    BODY(update_body),
    BODY(wake_body),
    BODY(timeout_body),
    BODY(allow_body),
    BODY(checkpoint_body),
    BODY(schedule_body),
    BODY(rollback_body),
    BODY(volume_body),
    BODY(command_body),
    BODY(signal_body),
    BODY(path_body),
    BODY(list_body),
    BODY(read_body),
    BODY(mkdir_body),
    BODY(remove_body),
    BODY(rename_body),
    BODY(write_body),
    BODY(write_batch_body),
    BODY(port_session_body),
    BODY(exposure_body),
    BODY(project_body),
    BODY(token_body),
    BODY(shutdown_body),
    BODY(check_body),
    BODY(secret_body),
    BODY(reference_body),
    BODY(import_body),
    BODY(tag_body),
    BODY(build_options),
    {0},
};
