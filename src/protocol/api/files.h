/* The native API's requests and views for files. The routes are POST /v1/sandboxes/{id}/files:NAME.
 */
#pragma once

#include "protocol/codec/codec.h"

/* files:stat, and the start of the other bodies. */
struct path_body {
    const char *user; /* or NULL */
    const char *path;
};

struct list_body {
    struct path_body file;
    int64_t depth; /* 0 means 1 */
};

struct read_body {
    struct path_body file;
    int64_t length, offset;
};

struct mkdir_body {
    struct path_body file;
    struct optional_flag parents; /* true by default */
};

struct remove_body {
    struct path_body file;
    bool recursive;
};

struct rename_body {
    const char *user; /* or NULL */
    const char *old_path, *new_path;
};

struct write_entry {
    const char *path;
    struct bytes data;
    bool append;
};

struct write_body {
    const char *user; /* or NULL */
    struct write_entry entry;
    bool parents;
};

struct write_batch_body {
    struct write_entry_list {
        LIST_MEMBERS(struct write_entry);
    } entries;
    const char *user; /* or NULL */
    bool parents;
};

MESSAGE(path_body);
MESSAGE(list_body);
MESSAGE(read_body);
MESSAGE(mkdir_body);
MESSAGE(remove_body);
MESSAGE(rename_body);
MESSAGE(write_entry);
MESSAGE(write_body);
MESSAGE(write_batch_body);

struct file_view {
    const char *path, *name, *file_type;
    int64_t size_bytes, mode, modified_at_ms, owner_uid, owner_gid;
    const char *symlink_target; /* or NULL */
    int64_t link_count;
};

struct stat_view {
    struct file_view entry;
};

struct listing_view {
    struct {
        LIST_MEMBERS(struct file_view);
    } entries;
    bool truncated;
};

/* A batch gives no bytes_written. */
struct written_view {
    int64_t files_written;
    struct optional_integer bytes_written;
};

MESSAGE(file_view);
MESSAGE(stat_view);
MESSAGE(listing_view);
MESSAGE(written_view);
