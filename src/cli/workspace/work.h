/* A sandbox's work in its working folder, for the commands that only look at it. */
#pragma once

#include "cli/workspace/patches.h"
#include "cli/workspace/workspace.h"

/* Fails with the reason unpulled_work if the sandbox has work that a pull would bring, or if that
 * cannot be found out. It takes a bounded time, and wakes nothing. */
int workspace_check_pulled(struct client *client, const char *sandbox_id, struct error *err);

/* How the files differ from what was sent, by a copy of the disk. within is absolute. Appends the
 * API's changes to an array, or writes a patch if that is NULL. */
int workspace_diff(struct workspace *workspace, const char *within, json_t *changes,
                   patch_writer *write, void *context, struct error *err);
