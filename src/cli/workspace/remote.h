/* Asks a sandbox's agent about its working folder, and has it change that. All that comes back is
 * hostile.
 *
 * With workspace->from_disk, a helper VM answers from a copy of the disk. The calls that only read
 * turn to that by themselves if the sandbox cannot answer within workspace->time_limit_s, or is too
 * old to. */
#pragma once

#include "cli/workspace/reply.h"

/* Sets workspace->mark and booted_ns. */
int remote_ask_mark(struct workspace *workspace, struct error *err);

/* Does that too, and makes row->guest current for each path there. skipped has folders, each ended
 * by a NUL. Returns 1 if the listing was cut at its limit. */
int remote_scan(struct workspace *workspace, struct bytes skipped, struct error *err);

/* Both make row->guest current. The second also reads and stores the content. */
int remote_stat(struct workspace *workspace, const struct rows *rows, struct error *err);
int remote_read(struct workspace *workspace, const struct rows *rows, struct error *err);

/* Marks the sync as begun, makes the changes, and marks it as ended if none was refused. */
int remote_write(struct workspace *workspace, const char *sync, struct put *puts, size_t count,
                 struct error *err);
int remote_set_mark(struct workspace *workspace, const char *sync, struct error *err);
