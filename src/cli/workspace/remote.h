/* Asks a sandbox's agent about its working folder, and has the agent change that folder. Everything
 * that comes back is hostile.
 *
 * With workspace->from_disk, a helper VM answers from a copy of the disk. The calls that only read
 * fall back to that by themselves if the sandbox is not running, does not answer within
 * workspace->time_limit_s, or has an agent that is too old. */
#pragma once

#include "cli/workspace/reply.h"

/* Sets workspace->mark and booted_ns. */
int remote_ask_mark(struct workspace *workspace, struct error *err);

/* Sets those too, and makes row->guest current for each path in the guest. skipped lists folders to
 * leave out, each ended by a NUL. Returns 1 if the listing was cut at its limit. */
int remote_scan(struct workspace *workspace, struct bytes skipped, struct error *err);

/* Both make row->guest current. The second also reads and stores the content. */
int remote_stat(struct workspace *workspace, const struct rows *rows, struct error *err);
int remote_read(struct workspace *workspace, const struct rows *rows, struct error *err);

/* Sets the guest's mark to the sync with a "?", makes the changes, and drops the "?" if none was
 * refused. */
int remote_write(struct workspace *workspace, const char *sync, struct put *puts, size_t count,
                 struct error *err);
int remote_set_mark(struct workspace *workspace, const char *sync, struct error *err);
