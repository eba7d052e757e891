/* The native API's requests and views for snapshots, forks, the family tree and diffs. */
#pragma once

#include "protocol/api/operations.h"
#include "protocol/api/resources.h"

/* POST /v1/sandboxes/{id}:checkpoint */
struct checkpoint_body {
    const char *name; /* or NULL */
};

/* POST /v1/sandboxes/{id}:enable_snapshots. What is 0 gets its default. */
struct schedule_body {
    int64_t interval_ms, keep;
};

/* POST /v1/sandboxes/{id}:rollback */
struct rollback_body {
    const char *snapshot_name;
    struct optional_flag auto_restart; /* true by default */
};

MESSAGE(checkpoint_body);
MESSAGE(schedule_body);
MESSAGE(rollback_body);

struct snapshot_view {
    const char *id, *sandbox_id, *snapshot_type, *state;
    const char *label; /* or NULL */
    const char *retention_tier;
    int64_t size_bytes;
    struct resources_view resources;
    const char *template, *template_digest; /* or NULL */
    const char *stored_in;
    const char *failure_reason; /* or NULL */
    int64_t created_at_ms;
    struct opaque whole;
};

struct fork_view {
    const char *snapshot_id;
    struct {
        LIST_MEMBERS(struct operation_handle);
    } children;
};

/* A sandbox or a snapshot in the family tree. */
struct relative_view {
    const char *id, *type;
    const char *name, *retention_tier; /* or NULL */
    const char *state;
    const char *parent_id; /* or NULL */
    int64_t created_at_ms;
    struct opaque whole;
};

struct tree_view {
    struct {
        LIST_MEMBERS(struct relative_view);
    } nodes;
};

struct change_view {
    const char *path, *change, *file_type;
    int64_t size_bytes, mode;
    struct opaque whole;
};

/* The server writes this piece by piece, with each change on a line of its own. */
struct diff_view {
    struct {
        LIST_MEMBERS(struct change_view);
    } changes;
};

MESSAGE(snapshot_view);
MESSAGE(fork_view);
MESSAGE(relative_view);
MESSAGE(tree_view);
MESSAGE(change_view);
MESSAGE(diff_view);
PAGE_OF(snapshot_view);
