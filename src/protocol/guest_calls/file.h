/* The file calls, and the node's watchers of files. docs/protocols.md describes them. */
#pragma once

#include "protocol/guest_calls/target.h"

/* The request of every file call. Each call ignores what does not concern it, so a caller can reuse
 * one request for several calls on a path. Text that is not given is NULL. The keeper checks the
 * limits. */
struct file_arguments {
    const char *path, *user;
    const char *root; /* a mount point that neither the path nor a link on it can leave */
    bool privileged;  /* no permission is checked, though what is made belongs to the user */
    bool detailed;    /* entries have their members from owner on */
    bool batched;     /* the change need not be durable before a file.sync */

    const char *new_path;                   /* rename, mount */
    struct optional_integer depth;          /* list */
    bool parents;                           /* mkdir, write, create */
    bool recursive;                         /* remove, watch */
    struct optional_integer offset, length; /* read */
    bool append;                            /* write */
    struct text_list notes;                 /* write: E2B's metadata, as NAME=VALUE */
    struct optional_integer mode;           /* write, create, change */
    struct optional_integer uid, gid;       /* change */
    const char *owner;                      /* unpack */
    bool keep_owners;                       /* unpack */
};

/* The node adds this to a file call on a damaged snapshot, and the keeper puts it in the reply. */
struct file_notice {
    const char *notice;
};

enum file_type {
    FILE_TYPE_NONE,
    FILE_TYPE_FILE,
    FILE_TYPE_DIRECTORY,
    FILE_TYPE_SYMLINK,
    FILE_TYPE_OTHER,
};

/* Indexed by enum file_type: "", "file", "directory", "symlink" and "other". */
extern const char *const file_type_names[];

struct file_entry {
    const char *path, *name;
    enum file_type type;
    int mode; /* the permission bits */
    int64_t modified_at_ms;
    const char *target; /* of a link, or NULL */
    int64_t size, uid, gid, links;

    /* These are set only if the request was detailed. */
    const char *owner, *group;
    /* What a link leads to, if that exists. Otherwise final_type is FILE_TYPE_NONE. */
    const char *final_path;
    enum file_type final_type;
    struct optional_integer final_mode;
    struct text_list notes;
};

struct file_entry_list {
    LIST_MEMBERS(struct file_entry);
};

struct file_entry_reply {
    struct file_entry entry;
    const char *notice; /* or NULL */
};

struct file_listing {
    struct file_entry_list entries;
    bool truncated;
    const char *notice; /* or NULL */
};

/* The second reply of file.write, file.create and file.unpack, which follows the data. */
struct file_totals {
    int64_t files_written, bytes_written;
};

enum file_event_kind {
    FILE_EVENT_NONE, /* the frame that ends a watcher.poll */
    FILE_EVENT_CREATED,
    FILE_EVENT_MODIFIED,
    FILE_EVENT_REMOVED,
    FILE_EVENT_RENAMED,
    FILE_EVENT_CHMOD,
};

/* Indexed by enum file_event_kind. */
extern const char *const file_event_names[];

/* A JSON frame of file.watch and watcher.poll. */
struct file_event {
    const char *path; /* within the watched folder */
    enum file_event_kind kind;
    const struct file_entry *entry; /* if the request was detailed and the file is still there */
};

struct watcher_ref {
    const char *watcher;
};

MESSAGE(file_arguments);
MESSAGE(file_notice);
MESSAGE(file_entry);
MESSAGE(file_entry_reply);
MESSAGE(file_listing);
MESSAGE(file_totals);
MESSAGE(file_event);
MESSAGE(watcher_ref);

CALL_TYPES(FILE_STAT, file_stat, file_arguments, file_entry_reply);
CALL_TYPES(FILE_LIST, file_list, file_arguments, file_listing);
CALL_TYPES(FILE_MKDIR, file_mkdir, file_arguments, empty);
CALL_TYPES(FILE_REMOVE, file_remove, file_arguments, empty);
CALL_TYPES(FILE_RENAME, file_rename, file_arguments, empty);
CALL_TYPES(FILE_CHANGE, file_change, file_arguments, empty);
CALL_TYPES(FILE_SYNC, file_sync, empty, empty);
CALL_TYPES(FILE_READ, file_read, file_arguments, file_entry_reply);
CALL_TYPES(FILE_PACK, file_pack, file_arguments, file_entry_reply);
CALL_TYPES(FILE_WRITE, file_write, file_arguments, empty);
CALL_TYPES(FILE_CREATE, file_create, file_arguments, empty);
CALL_TYPES(FILE_UNPACK, file_unpack, file_arguments, empty);
CALL_TYPES(FILE_WATCH, file_watch, file_arguments, empty);
CALL_TYPES(FILE_EXPORT, file_export, file_arguments, empty);
CALL_TYPES(FILE_MOUNT, file_mount, file_arguments, empty);
CALL_TYPES(FILE_WORKSPACE, file_workspace, file_arguments, empty);

CALL_TYPES(WATCHER_OPEN, watcher_open, file_arguments, watcher_ref);
CALL_TYPES(WATCHER_POLL, watcher_poll, watcher_ref, empty);
CALL_TYPES(WATCHER_CLOSE, watcher_close, watcher_ref, empty);
