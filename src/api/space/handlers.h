/* What the table in routes.c points at. */
#pragma once

#include "api/router.h"

typedef int space_handler(struct api_request *request, struct error *err);

/* server.c */
space_handler space_health, space_readiness, space_openapi, space_server_info, space_shutdown,
    space_list_templates, space_get_template;

/* sandboxes.c. The variant of space_act is an enum operation_kind. */
space_handler space_create, space_list, space_get, space_act, space_update, space_set_timeout,
    space_get_policy, space_get_operation;

/* monitoring.c */
space_handler space_operation_events, space_lifecycle_events, space_stats, space_metrics_stream,
    space_network_log;

/* snapshots.c */
space_handler space_checkpoint, space_enable_snapshots, space_disable_snapshots, space_rollback,
    space_fork, space_list_snapshots, space_get_snapshot, space_delete_snapshot;

/* review.c */
space_handler space_tree, space_diff;

/* storage.c */
space_handler space_create_volume, space_list_volumes, space_get_volume, space_delete_volume,
    space_storage, space_collect;

/* secrets.c */
space_handler space_put_secret, space_list_secrets, space_delete_secret, space_create_reference,
    space_delete_reference;

/* processes.c */
space_handler space_create_command, space_create_session, space_list_processes, space_get_process,
    space_kill, space_signal;

/* events.c and attach.c */
space_handler space_session_events, space_process_events, space_attach;

/* files.c. The variant of the last two is an enum transfer_kind. */
enum transfer_kind {
    TRANSFER_CONTENT,
    TRANSFER_ARCHIVE
};
space_handler space_stat, space_list_files, space_read, space_write, space_write_batch, space_mkdir,
    space_remove, space_rename, space_watch_changes, space_upload, space_download;
