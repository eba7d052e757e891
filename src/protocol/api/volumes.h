/* The native API's requests and views for volumes. */
#pragma once

#include "protocol/codec/codec.h"

/* POST /v1/volumes, with one of the two sizes. */
struct volume_body {
    const char *name, *type; /* or NULL */
    int64_t size_gib, size_mib;
};

static inline const char *mount_permissions(bool read_only)
{
    return read_only ? "read_only" : "read_write";
}

/* One of a volume's mounts. */
struct holder_view {
    const char *sandbox_id, *mount, *permissions;
};

struct volume_view {
    const char *id;
    const char *name; /* or NULL */
    const char *type, *state;
    int64_t size_gib, size_mib;
    const char *node_id; /* or NULL */
    struct {
        LIST_MEMBERS(struct holder_view);
    } mounts;
    int64_t created_at_ms, updated_at_ms;
    struct opaque whole;
};

/* SPACE pages this one list in a way of its own. */
struct volume_view_page {
    struct volume_view_list {
        LIST_MEMBERS(struct volume_view);
    } volumes;
    const char *next_after; /* NULL on the last page */
};

MESSAGE(volume_body);
MESSAGE(holder_view);
MESSAGE(volume_view);
MESSAGE(volume_view_page);
