/* What the table in routes.c points at. */
#pragma once

#include "lib/http/websocket.h"
#include "server/api/router.h"

typedef int native_handler(struct api_request *request, struct error *err);

/* server.c */
native_handler native_health, native_readiness, native_openapi, native_server_info, native_shutdown;
/* care.c */
native_handler native_stage_backup, native_check, native_system_logs, native_metrics;

/* nodes.c. The variant of native_drain_node says whether it begins to. */
native_handler native_list_nodes, native_drain_node, native_forget_node;

/* orphans.c */
native_handler native_list_orphans, native_restore_orphan, native_delete_orphan;

/* templates.c */
native_handler native_list_templates, native_get_template, native_delete_template;

/* template_jobs.c */
native_handler native_import, native_build, native_tag, native_prune, native_find_layer,
    native_put_layer;

/* sandboxes.c. The variant of native_act is an enum operation_kind. */
native_handler native_create, native_list, native_get, native_act, native_update,
    native_set_timeout, native_get_policy, native_allow, native_get_operation;

/* projects.c */
native_handler native_list_projects, native_put_project, native_delete_project, native_create_token,
    native_list_tokens, native_revoke_token;

/* monitoring.c */
native_handler native_operation_events, native_state_events, native_lifecycle_events, native_stats,
    native_metrics_stream, native_network_log;

/* snapshots.c */
native_handler native_checkpoint, native_enable_snapshots, native_disable_snapshots,
    native_rollback, native_fork, native_list_snapshots, native_get_snapshot,
    native_delete_snapshot;

/* review.c */
native_handler native_tree, native_diff;

/* storage.c */
native_handler native_create_volume, native_list_volumes, native_get_volume, native_delete_volume,
    native_storage, native_collect;

/* secrets.c */
native_handler native_put_secret, native_list_secrets, native_delete_secret,
    native_create_reference, native_delete_reference;

/* processes.c */
native_handler native_create_command, native_create_session, native_list_processes,
    native_get_process, native_kill, native_signal;

/* events.c and attach.c */
native_handler native_session_events, native_process_events, native_attach;

/* ports.c. The variants say: for the DevTools protocol, revoke it, and open it. */
native_handler native_create_port_session, native_list_sessions, native_get_session,
    native_list_ports, native_set_port, native_proxy;

/* tunnel.c. socket is NULL unless the handshake was answered before the token came. */
int native_tunnel(struct api_request *request, struct websocket *socket, struct error *err);

/* files.c. The variant of the last two is an enum transfer_kind. */
enum transfer_kind {
    TRANSFER_CONTENT,
    TRANSFER_ARCHIVE
};
native_handler native_stat, native_list_files, native_read, native_write, native_write_batch,
    native_mkdir, native_remove, native_rename, native_watch_changes, native_upload,
    native_download, native_exchange_workspace;
