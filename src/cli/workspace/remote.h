/* Asks a sandbox's agent about its working folder, and has it change that. All that comes back is
 * hostile.
 *
 * With workspace->from_disk, a helper VM answers from a copy of the disk. The calls that only read
 * turn to that by themselves if the sandbox cannot answer within workspace->time_limit_s, or is too
 * old to. */
#pragma once

#include "cli/workspace/workspace.h"

/* Sets workspace->mark and booted_ns. */
int remote_ask_mark(struct workspace *workspace, struct error *err);

/* Does that too, and makes row->guest current for each path there. skipped has folders, each ended
 * by a NUL. Returns 1 if the listing was cut at its limit. */
int remote_scan(struct workspace *workspace, struct bytes skipped, struct error *err);

/* Both make row->guest current. The second also reads and stores the content. */
int remote_stat(struct workspace *workspace, const struct rows *rows, struct error *err);
int remote_read(struct workspace *workspace, const struct rows *rows, struct error *err);

/* One change to make. */
struct put {
    struct record record;
    /* The content is that of this file in the scratch folder; or else the row's in this version,
     * from the objects or the working folder. */
    const char *scratch_file;
    struct row *row;
    struct version version;
    int refusal; /* the guest's errno, or 0 */
};

/* Marks the sync as begun, makes the changes, and marks it as ended if none was refused. */
int remote_write(struct workspace *workspace, const char *sync, struct put *puts, size_t count,
                 struct error *err);
int remote_set_mark(struct workspace *workspace, const char *sync, struct error *err);

/* The rest is for this module's files, and for its fuzz target. */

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
    struct side read; /* the latest content's, or none */
};

#define auto_reply __attribute__((cleanup(reply_free)))

void reply_begin(struct reply *reply);
int reply_take(void *reply, struct bytes piece, struct error *err);
int reply_finish(const struct reply *reply, struct error *err);
void reply_free(struct reply *reply);
