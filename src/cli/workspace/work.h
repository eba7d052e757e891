/* Looks at a sandbox's work in its working folder without pulling it, for `berth rm` and `berth
 * diff`. */
#pragma once

#include "cli/workspace/patches.h"
#include "cli/workspace/workspace.h"
#include "protocol/api/snapshots.h"

/* Fails with REASON_UNPULLED_WORK if the sandbox has work that a pull would bring, or if that
 * cannot be found out. It takes a bounded time, and does not wake the sandbox. */
int workspace_check_pulled(struct client *client, const char *sandbox_id, struct error *err);

/* Where a diff goes: as changes into list and its arena, or as a patch to write if list is NULL. */
struct diff_sink {
    struct diff_view *list;
    struct arena *arena;
    patch_writer *write;
    void *context;
};

/* Compares the files on a copy of the sandbox's disk with what was sent. within is absolute. */
int workspace_diff(struct workspace *workspace, const char *within, struct diff_sink sink,
                   struct error *err);
