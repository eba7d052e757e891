/* The native API's requests and views for whoever runs the server. */
#pragma once

#include "protocol/api/page.h"

/* POST /v1/server:shutdown */
struct shutdown_body {
    bool wake_later;
};

/* POST /v1/server:check */
struct check_body {
    bool repair;
};

MESSAGE(shutdown_body);
MESSAGE(check_body);

struct server_view {
    const char *vmm, *accel, *vmm_version;
    int64_t pool_ready, pool_size;
    const char *run;
    int64_t live_sandboxes, max_sandboxes, promised_mib, max_memory_mib, room_mib;
    const char *version, *domain, *project;
    struct opaque whole;
};

struct finding_view {
    const char *path, *problem;
    bool repaired;
    struct opaque whole;
};

struct check_view {
    struct {
        LIST_MEMBERS(struct finding_view);
    } findings;
};

/* The end of each of a sandbox's two logs. */
struct system_logs_view {
    const char *console, *host;
};

struct filesystem_view {
    const char *type;
    bool reflinks;
    int64_t total_bytes, free_bytes;
};

struct storage_item_view {
    const char *kind, *id;
    int64_t bytes, exclusive_bytes;
    const char *name, *node_id; /* or NULL */
};

struct storage_view {
    struct filesystem_view filesystem;
    struct {
        LIST_MEMBERS(struct storage_item_view);
    } items;
    struct opaque whole;
};

struct freed_view {
    int64_t freed_bytes;
};

struct node_view {
    int64_t sandboxes, unsafe, pinned, volumes;
    const char *id, *name, *status;
    bool draining;
    /* These eight are unset if the server has no connection to the node. */
    const char *vmm, *accel, *host_class;
    struct optional_integer live_sandboxes, pool_ready, promised_mib, max_memory_mib, room_mib;
    int64_t status_since_ms;
    struct opaque whole;
};

struct orphan_view {
    const char *id, *kind;
    const char *sandbox_id, *project, *name, *node_id; /* or NULL */
    struct optional_integer size_bytes;
    int64_t created_at_ms;
    struct opaque whole;
};

MESSAGE(server_view);
MESSAGE(finding_view);
MESSAGE(check_view);
MESSAGE(system_logs_view);
MESSAGE(filesystem_view);
MESSAGE(storage_item_view);
MESSAGE(storage_view);
MESSAGE(freed_view);
MESSAGE(node_view);
MESSAGE(orphan_view);
PAGE_OF(node_view);
PAGE_OF(orphan_view);
