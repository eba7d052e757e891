/* Records and the node's documents, as SPACE's clients expect them. */
#pragma once

#include "server/control/resources/commands.h"

/* 0 is null. */
json_t *view_time(int64_t wall_ms);

json_t *view_sandbox(const struct sandbox_record *sandbox);
json_t *view_snapshot(const struct snapshot_record *snapshot);
json_t *view_variant(const json_t *release);
json_t *view_volume(const struct volume_record *volume);
json_t *view_operation_kind(enum operation_kind kind);
json_t *view_operation(const struct operation_record *operation);
json_t *view_handle(const struct operation_record *operation);
json_t *view_command(const struct session_record *session, const struct attach_token *token);
json_t *view_process(const json_t *process);
json_t *view_file_entry(const json_t *entry);
