#include "golden.h"

#include "protocol/e2b/envd_files.h"
#include "protocol/e2b/envd_processes.h"
#include "protocol/e2b/sandbox_views.h"
#include "protocol/e2b/secrets.h"
#include "protocol/e2b/templates.h"
#include "protocol/e2b/volumes.h"

const struct golden e2b_goldens[] = {
    GOLDEN("e2b/error", e2b_error, SAME_BYTES),
    GOLDEN("e2b/connect_error", connect_error, SAME_BYTES),
    GOLDEN("e2b/sandbox_access", e2b_sandbox_access, SAME_BYTES),
    GOLDEN("e2b/sandbox_detail", e2b_sandbox_detail, SAME_BYTES),
    GOLDEN("e2b/sandbox_list", e2b_sandbox_list, SAME_BYTES),
    GOLDEN("e2b/fork_outcomes", e2b_fork_outcomes, SAME_BYTES),
    GOLDEN("e2b/metrics_samples", e2b_metrics_samples, SAME_BYTES),
    GOLDEN("e2b/logs_v1", e2b_logs_v1, SAME_BYTES),
    GOLDEN("e2b/logs_v2", e2b_logs_v2, SAME_BYTES),
    GOLDEN("e2b/snapshot_view", e2b_snapshot_view, SAME_BYTES),
    GOLDEN("e2b/snapshot_list", e2b_snapshot_list, SAME_BYTES),
    GOLDEN("e2b/template_list", e2b_template_list, SAME_BYTES),
    GOLDEN("e2b/alias_view", e2b_alias_view, SAME_BYTES),
    GOLDEN("e2b/tag_list", e2b_tag_list, SAME_BYTES),
    GOLDEN("e2b/tags_added", e2b_tags_added, SAME_BYTES),
    GOLDEN("e2b/build_requested", e2b_build_requested, SAME_BYTES),
    GOLDEN("e2b/upload_offer", e2b_upload_offer, SAME_BYTES),
    GOLDEN("e2b/build_progress", e2b_build_progress, SAME_BYTES),
    GOLDEN("e2b/secret_view", e2b_secret_view, SAME_BYTES),
    GOLDEN("e2b/secret_list", e2b_secret_list, SAME_BYTES),
    GOLDEN("e2b/volume_view", e2b_volume_view, SAME_BYTES),
    GOLDEN("e2b/volume_list", e2b_volume_list, SAME_BYTES),
    GOLDEN("e2b/volume_entry", e2b_volume_entry, SAME_BYTES),
    GOLDEN("e2b/volume_entries", e2b_volume_entries, SAME_BYTES),
    GOLDEN("e2b/envd_watcher", envd_watcher, SAME_BYTES),
    GOLDEN("e2b/envd_entry_reply", envd_entry_reply, SAME_BYTES),
    GOLDEN("e2b/envd_listing", envd_listing, SAME_BYTES),
    GOLDEN("e2b/envd_watcher_events", envd_watcher_events, SAME_BYTES),
    GOLDEN("e2b/envd_written_files", envd_written_files, SAME_BYTES),
    GOLDEN("e2b/envd_process_list", envd_process_list, SAME_BYTES),
    GOLDEN("e2b/envd_watch_frame", envd_watch_frame, SAME_BYTES),
    GOLDEN("e2b/envd_process_frame", envd_process_frame, SAME_BYTES),
    GOLDEN("e2b/connect_trailer", connect_trailer, SAME_BYTES),

    /* What clients send. */
    GOLDEN("e2b/create_body", e2b_create_body, DECODES),
    GOLDEN("e2b/egress", e2b_egress, DECODES),
    GOLDEN("e2b/connect_body", e2b_connect_body, DECODES),
    GOLDEN("e2b/timeout_body", e2b_timeout_body, DECODES),
    GOLDEN("e2b/pause_body", e2b_pause_body, DECODES),
    GOLDEN("e2b/fork_body", e2b_fork_body, DECODES),
    GOLDEN("e2b/snapshot_body", e2b_snapshot_body, DECODES),
    GOLDEN("e2b/add_tags_body", e2b_add_tags_body, DECODES),
    GOLDEN("e2b/delete_tags_body", e2b_delete_tags_body, DECODES),
    GOLDEN("e2b/build_body", e2b_build_body, DECODES),
    GOLDEN("e2b/recipe", e2b_recipe, DECODES),
    GOLDEN("e2b/secret_body", e2b_secret_body, DECODES),
    GOLDEN("e2b/volume_body", e2b_volume_body, DECODES),
    GOLDEN("e2b/file_settings", e2b_file_settings, DECODES),
    GOLDEN("e2b/envd_path_body", envd_path_body, DECODES),
    GOLDEN("e2b/envd_move_body", envd_move_body, DECODES),
    GOLDEN("e2b/envd_start_body", envd_start_body, DECODES),
    GOLDEN("e2b/envd_input_body", envd_input_body, DECODES),
    GOLDEN("e2b/envd_resize_body", envd_resize_body, DECODES),
    GOLDEN("e2b/envd_selector", envd_selector, DECODES),
    GOLDEN("e2b/envd_signal_body", envd_signal_body, DECODES),
    {0},
};
