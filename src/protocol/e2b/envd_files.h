/* The messages of the filesystem service and of /files, as E2B's daemon envd has them. The bodies
 * are for loose_body_read, and their text is NULL if it is missing. */
#pragma once

#include "protocol/codec/codec.h"

/* Of every call that takes a path. Each ignores what does not concern it. */
struct envd_path_body {
    const char *path;
    int64_t depth;                 /* ListDir */
    bool recursive, include_entry; /* WatchDir and CreateWatcher */
};

struct envd_move_body {
    const char *source, *destination;
};

/* The reply of CreateWatcher, and the body of the calls on a watcher. Its text is never NULL. */
struct envd_watcher {
    const char *watcher_id;
};

struct envd_entry {
    const char *name, *path;
    const char *type; /* such as "FILE_TYPE_FILE" */
    const char *size; /* Protobuf's JSON writes a 64-bit number as text */
    int64_t mode;
    const char *permissions; /* such as "-rw-r--r--" */
    const char *owner, *group;
    int64_t modified_at_ms;
    const char *symlink_target; /* or NULL */
    struct text_map metadata;   /* left out if its items are NULL */
};

struct envd_entry_reply {
    struct envd_entry entry;
};

struct envd_listing {
    struct {
        LIST_MEMBERS(struct envd_entry);
    } entries;
};

struct envd_file_event {
    const char *name;
    const char *type;               /* such as "EVENT_TYPE_CREATE" */
    const struct envd_entry *entry; /* or NULL */
};

/* A frame of WatchDir. One member is set. */
struct envd_watch_frame {
    const struct empty *start, *keepalive;
    const struct envd_file_event *filesystem;
};

struct envd_watcher_events {
    struct {
        LIST_MEMBERS(struct envd_file_event);
    } events;
};

struct envd_written_file {
    const char *name, *path, *type;
    struct text_map metadata; /* left out if its items are NULL */
};

/* The reply to an upload. */
struct envd_written_files {
    LIST_MEMBERS(struct envd_written_file);
};

MESSAGE(envd_path_body);
MESSAGE(envd_move_body);
MESSAGE(envd_watcher);
MESSAGE(envd_entry);
MESSAGE(envd_entry_reply);
MESSAGE(envd_listing);
MESSAGE(envd_file_event);
MESSAGE(envd_watch_frame);
MESSAGE(envd_watcher_events);
MESSAGE(envd_written_file);
MESSAGE(envd_written_files);
