/* A host's folder that a sandbox works on, and the way back.
 *
 * What the folder held when it was copied in stays on the client, out of the guest's reach:
 *
 *   workspaces/ID/first.json    {format, folder, server, inventory}, in the client's home
 *   workspaces/ID/SANDBOX.json  the same, as of the last pull from that sandbox
 *
 * The id is in the sandbox's metadata, which forks inherit. */
#pragma once

#include "cli/transfer.h"

#define WORKSPACE_PATH "/workspace"
#define WORKSPACE_KEY "berth.workspace"

/* The id in a sandbox or its description, or NULL. */
const char *workspace_of(const json_t *sandbox);

int workspace_send(struct client *client, const char *id, const char *folder,
                   const struct guest_path *destination, struct error *err);

/* The one sandbox that was made from the current folder, or from one above it. */
int workspace_find_sandbox(struct client *client, char **ret_id, struct error *err);

struct pull_options {
    bool only_shows;
    bool keeps_local;
};

/* Returns the exit code. */
int workspace_pull(struct client *client, const json_t *sandbox, struct pull_options options,
                   struct error *err);
