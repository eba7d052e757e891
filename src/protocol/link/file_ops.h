/* The link's file operations. Each takes FILE_PATH and FILE_USER, and acts with that user's
 * permissions. docs/protocols.md says what they do. */
#pragma once

#define FILE_LIST_LIMIT 10000
/* Of all the entries of one listing, as fields. */
#define FILE_LIST_BYTES_LIMIT (8 * MIB)

enum file_operation {
    LINK_FILE_STAT = 64,  /* answers FILE_ENTRY */
    LINK_FILE_LIST = 65,  /* answers FILE_ENTRY repeated, in several messages, then an end */
    LINK_FILE_MKDIR = 66, /* these three answer only FILE_SYNCED */
    LINK_FILE_REMOVE = 67,
    LINK_FILE_RENAME = 68,
    /* These answer FILE_ENTRY, then send data and an end. */
    LINK_FILE_READ = 69,
    LINK_FILE_PACK = 70,
    /* These answer nothing, take data and an end, then answer the totals. */
    LINK_FILE_WRITE = 71,
    LINK_FILE_UNPACK = 72,
    /* Answers nothing, then FILE_CHANGED and FILE_CHANGE for each change in a folder, with
     * FILE_ENTRY if the file is still there. */
    LINK_FILE_WATCH = 73,
    /* Sets those of FILE_UID, FILE_GID and FILE_MODE that are given, and answers nothing. An agent
     * that knows this also obeys FILE_ROOT. */
    LINK_FILE_CHANGE = 74,
    /* A write that fails with EEXIST if the path exists. It is an operation of its own, because an
     * older agent would skip an unknown tag on a write and replace the file. */
    LINK_FILE_CREATE = 80,
};

enum file_tag {
    FILE_PATH = 1,
    FILE_USER = 2,
    FILE_NEW_PATH = 3,
    FILE_DEPTH = 4,
    FILE_PARENTS = 5,
    FILE_RECURSIVE = 6,
    FILE_OFFSET = 7,
    FILE_LENGTH = 8,
    FILE_APPEND = 9,
    FILE_MODE = 10,
    /* Of an unpack as root: entries keep their owners, or all get that of FILE_OWNER. */
    FILE_KEEP_OWNERS = 11,
    FILE_OWNER = 12,
    FILE_PRIVILEGED = 13, /* no permission is checked, though what is made is the user's */
    FILE_DETAILED = 14,   /* entries get the tags from ENTRY_OWNER on */
    FILE_NOTE = 15,       /* of a write: repeated NAME=VALUE, kept as extended attributes */
    FILE_DURABILITY = 20,
    FILE_ROOT = 21, /* a mount point that stands for "/" in the path, and in each link on it */
    FILE_UID = 22,
    FILE_GID = 23,

    FILE_ENTRY = 32,     /* fields with the tags below */
    FILE_TRUNCATED = 33, /* a listing has reached a limit */
    FILE_FILES_WRITTEN = 34,
    FILE_BYTES_WRITTEN = 35,
    FILE_CHANGED = 36, /* a path within the watched folder */
    FILE_CHANGE = 37,
    FILE_SYNCED = 38, /* the change is on the drive, so it needs no LINK_SYNC */
};

enum file_durability {
    FILE_MAY_BE_LOST,
    FILE_WHOLE_OR_LOST, /* the content reaches the drive before the name can */
    FILE_KEPT,          /* and the agent syncs the change, if it has a cheaper way than LINK_SYNC */
};

enum file_change {
    FILE_CREATED,
    FILE_MODIFIED,
    FILE_REMOVED,
    FILE_RENAMED,
    FILE_MODE_CHANGED,
};

/* The name that programs written for E2B look for. */
#define NOTE_PREFIX "user.e2b."
#define NOTES_LIMIT 4096

enum file_entry_tag {
    ENTRY_PATH = 1, /* absolute */
    ENTRY_MODE = 2, /* st_mode, with the type */
    ENTRY_SIZE = 3,
    ENTRY_MODIFIED_MS = 4,
    ENTRY_UID = 5,
    ENTRY_GID = 6,
    ENTRY_LINKS = 7,
    ENTRY_TARGET = 8,
    ENTRY_OWNER = 9,
    ENTRY_GROUP = 10,
    ENTRY_FINAL_PATH = 11, /* these two of what a link leads to, if that exists */
    ENTRY_FINAL_MODE = 12,
    ENTRY_NOTE = 13,
};
