/* Sends a folder's files to a sandbox: all of them at first, and later what has changed. */
#pragma once

#include "cli/workspace/workspace.h"

extern const struct option_rule push_options[];

/* Makes the first push, to a sandbox that has just been made. */
int workspace_send(struct client *client, struct uuid id, const char *sandbox_id,
                   const struct arguments *arguments, struct error *err);

/* `berth push`. Returns the exit code. */
int workspace_push(struct client *client, const char *sandbox_id, const struct arguments *arguments,
                   struct error *err);
