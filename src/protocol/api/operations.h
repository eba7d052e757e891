/* Operations and their events, as the native API shows them. */
#pragma once

#include "protocol/api/page.h"

struct operation_error {
    const char *operation_id, *kind, *message;
    const char *reason; /* or NULL */
};

/* An operation on a volume has only the type and the volume_id. */
struct operation_result {
    const char *type;
    const char *volume_id;
    const char *sandbox_id, *state, *action;
    const char *snapshot_id;
};

struct operation_view {
    const char *id, *kind, *state, *target_type, *target_id, *progress_message;
    const char *terminal_error_code; /* these two are NULL unless it failed */
    const struct operation_error *terminal_error;
    const struct operation_result *result; /* NULL unless it succeeded */
    int64_t created_at_ms, started_at_ms, completed_at_ms, updated_at_ms;
};

/* The reply to a request that starts an operation on a sandbox. */
struct operation_handle {
    const char *operation_id, *sandbox_id;
    const char *snapshot_id;                /* or NULL */
    const struct operation_view *operation; /* NULL until it has ended */
};

struct operation_event_view {
    const char *operation_id;
    int64_t sequence;
    const char *event_type;
    struct operation_event_detail {
        const char *kind;
        const char *sandbox_state; /* or NULL */
    } event;
    int64_t created_at_ms;
};

MESSAGE(operation_error);
MESSAGE(operation_result);
MESSAGE(operation_view);
MESSAGE(operation_handle);
MESSAGE(operation_event_detail);
MESSAGE(operation_event_view);
PAGE_OF(operation_event_view);
