/* What the table in routes.c points at. */
#pragma once

#include "server/api/router.h"
#include "lib/http/websocket.h"

typedef int space_handler(struct api_request *request, struct error *err);

/* server.c */
space_handler space_health, space_readiness, space_openapi, space_server_info, space_shutdown;
/* care.c */
space_handler space_stage_backup, space_check, space_system_logs, space_metrics;

/* nodes.c. The variant of space_drain_node says whether it begins to. */
space_handler space_list_nodes, space_drain_node, space_forget_node;

/* orphans.c */
space_handler space_list_orphans, space_restore_orphan, space_delete_orphan;

/* templates.c */
space_handler space_list_templates, space_get_template, space_delete_template;

/* template_jobs.c */
space_handler space_import, space_build, space_tag, space_prune, space_find_layer, space_put_layer;

/* sandboxes.c. The variant of space_act is an enum operation_kind. */
space_handler space_create, space_list, space_get, space_act, space_update, space_set_timeout,
    space_get_policy, space_allow, space_get_operation;

/* projects.c */
space_handler space_list_projects, space_put_project, space_delete_project, space_create_token,
    space_list_tokens, space_revoke_token;

/* monitoring.c */
space_handler space_operation_events, space_state_events, space_lifecycle_events, space_stats,
    space_metrics_stream, space_network_log;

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

/* ports.c. The variants say: for the DevTools protocol, revoke it, and open it. */
space_handler space_create_port_session, space_list_sessions, space_get_session, space_list_ports,
    space_set_port, space_proxy;

/* tunnel.c. socket is NULL unless the handshake was answered before the token came. */
int space_tunnel(struct api_request *request, struct websocket *socket, struct error *err);

/* files.c. The variant of the last two is an enum transfer_kind. */
enum transfer_kind {
    TRANSFER_CONTENT,
    TRANSFER_ARCHIVE
};
space_handler space_stat, space_list_files, space_read, space_write, space_write_batch, space_mkdir,
    space_remove, space_rename, space_watch_changes, space_upload, space_download,
    space_exchange_workspace;
