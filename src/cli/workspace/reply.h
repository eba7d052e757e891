/* Reads a guest's reply about its working folder into the table of paths. The reply is hostile. */
#pragma once

#include "cli/workspace/workspace.h"

/* One change to make in the guest. */
struct put {
    struct record record;
    /* The content is that of this file in the scratch folder; or else the row's in this version,
     * from the objects or the working folder. */
    const char *scratch_file;
    struct row *row;
    struct version version;
    int refusal; /* the guest's errno, or 0 */
};

/* The caller sets the first group of members, which say what was asked. */
struct reply {
    struct workspace *workspace;
    bool expects_mark, is_scan;
    /* The entries that are expected, in their order. */
    struct row **rows;
    struct put *puts;
    size_t count;
    bool expects_content;

    struct record_reader reader;
    size_t taken;
    int64_t bytes; /* of paths, so far */
    bool has_ended;
    struct object_writer writer;
    struct side read; /* what the latest content was found to be, or zero */
};

#define auto_reply __attribute__((cleanup(reply_free)))

void reply_begin(struct reply *reply);
int reply_take(void *reply, struct bytes piece, struct error *err);
int reply_finish(const struct reply *reply, struct error *err);
void reply_free(struct reply *reply);
