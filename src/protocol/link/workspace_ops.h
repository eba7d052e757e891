/* The exchange about a sandbox's working folder. The CLI and the agent write and read it; the
 * server and the keeper pass it on unread. docs/link.md has the records' layout. */
#pragma once

#include "lib/base/bytes.h"
#include "lib/base/error.h"

#define WORKSPACE_PATH "/workspace"
#define WORKSPACE_PATH_LIMIT 4000
#define WORKSPACE_DEPTH_LIMIT 256
#define WORKSPACE_ENTRY_LIMIT 1000000
/* The most bytes of records that the agent holds until a request has ended. */
#define WORKSPACE_BACKLOG_LIMIT (32 * MIB)
/* In place of a time of change: whatever is there may be replaced. */
#define WORKSPACE_ANY_TIME (-1)

enum workspace_operation {
    /* Takes FILE_USER and answers nothing. Takes a request as data and an end, and then sends the
     * reply in the same way. */
    LINK_WORKSPACE = 176,
};

/* Paths are relative to WORKSPACE_PATH, and no link in them is followed. The agent carries out the
 * records that change something as they come, and answers them first. It then answers the others
 * in their order. */
enum record_type {
    RECORD_NONE = 0, /* is never sent */
    /* Is answered by RECORD_MARK with the mark, and with the time of the boot as changed_ns. */
    RECORD_ASK_MARK = 1,
    /* Keeps a later scan out of this folder. */
    RECORD_SKIP = 2,
    /* Is answered by RECORD_ENTRY for each path, parents first, up to WORKSPACE_ENTRY_LIMIT and one
     * more; and by RECORD_REFUSED for each that is too long or too deep. */
    RECORD_SCAN = 3,
    /* Is answered by RECORD_ENTRY with no path. Its mode is 0 if nothing is there. */
    RECORD_STAT = 4,
    /* As RECORD_STAT, after RECORD_CONTENT if it is a file or a link. */
    RECORD_READ = 5,
    /* These two are answered as RECORD_STAT is, or by RECORD_REFUSED. changed_ns is that of the
     * file which they replace, or 0 for none. A modified_ns of 0 means now. */
    RECORD_PUT = 6,
    RECORD_REMOVE = 7,
    /* Syncs the folder and keeps the path as its mark, unless a record was refused. */
    RECORD_MARK = 8,

    RECORD_ENTRY = 9,
    RECORD_CONTENT = 10,
    RECORD_REFUSED = 11, /* mode is an errno; ESTALE if the file has changed */
    /* Ends a reply. What was scanned or read is on the disk by then. */
    RECORD_END = 12,
};

/* RECORD_PUT and RECORD_CONTENT are followed by size bytes: a file's, or a link's target. */
struct record {
    enum record_type type;
    const char *path; /* or NULL for none */
    uint32_t mode;
    int64_t size;
    int64_t modified_ns;
    int64_t changed_ns;
};

void record_append(struct buffer *into, const struct record *record);

/* Parses a stream of records that comes in pieces of any size. Set the first three members, and
 * zero the rest. */
struct record_reader {
    int (*on_record)(void *context, const struct record *record, struct error *err);
    /* The last call for a record says so, and is made even if the content is empty. */
    int (*on_content)(void *context, struct bytes piece, bool is_last, struct error *err);
    void *context;
    struct buffer head;
    int64_t content_left;
};

int record_reader_feed(struct record_reader *reader, struct bytes piece, struct error *err);
bool record_reader_is_between_records(const struct record_reader *reader);
void record_reader_free(struct record_reader *reader);

/* Relative and within the limits, with no step that is empty, "." or "..". */
bool workspace_path_is_plain(const char *path);
/* Opens the folder that holds the path, through no link, with O_PATH. Gives the last name in
 * ret_name. A descriptor or a negative errno. */
int workspace_open_parent(int top, const char *path, const char **ret_name);
