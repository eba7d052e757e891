/* The two documents of a backup. cli/backup/backup.h describes the folder that holds them. */
#pragma once

#include "protocol/codec/codec.h"

#define BACKUP_FORMAT 1

struct backup_head {
    int64_t created_at_ms;
    struct digest list; /* the sum of the object that holds the struct backup_list */
};

/* Only a file has more than a mode. */
struct backup_attributes {
    int mode;
    const char *sum; /* a digest, or NULL for a folder */
    struct optional_integer size, written_ns;
};

struct backup_entry {
    const char *path; /* in the home */
    struct backup_attributes attributes;
};

/* Each folder comes before its content. Decoding refuses a path that leads outside the home. */
struct backup_list {
    struct {
        LIST_MEMBERS(struct backup_entry);
    } entries;
};

MESSAGE(backup_head);
MESSAGE(backup_attributes);
MESSAGE(backup_entry);
MESSAGE(backup_list);
