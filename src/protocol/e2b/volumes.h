/* The bodies and views of E2B's volumes and of their files. */
#pragma once

#include "protocol/codec/codec.h"

/* protocol/api/body.h says how it is read. */
struct e2b_volume_body {
    const char *name;
};

struct e2b_volume_view {
    const char *volume_id, *name;
    const char *token; /* NULL in a list, and "" for a read-only caller */
};

struct e2b_volume_list {
    LIST_MEMBERS(struct e2b_volume_view);
};

/* For loose_body_read. A negative member is not given. */
struct e2b_file_settings {
    int64_t uid, gid, mode;
};

struct e2b_volume_entry {
    const char *name, *type, *path;
    int64_t size, mode, uid, gid;
    int64_t accessed_at_ms, modified_at_ms, changed_at_ms;
    const char *target; /* of a link, or NULL */
};

struct e2b_volume_entries {
    LIST_MEMBERS(struct e2b_volume_entry);
};

MESSAGE(e2b_volume_body);
MESSAGE(e2b_volume_view);
MESSAGE(e2b_volume_list);
MESSAGE(e2b_file_settings);
MESSAGE(e2b_volume_entry);
MESSAGE(e2b_volume_entries);
