/* A host's folder that sandboxes work on. A sandbox and its forks share a workspace, whose id is in
 * their metadata. All that is known about it stays on the client, out of the guests' reach:
 *
 *   workspaces/ID/workspace.json   {format, folder, server, account, patterns}
 *   workspaces/ID/syncs/           see history.h
 *   workspaces/ID/sandboxes/       for each: SANDBOX.json, {format, last_pull}; SANDBOX.stamps
 *   workspaces/ID/commits.json     see commits.h
 *   workspaces/ID/skipped          the folders that the guest need not list, each ended by a NUL
 *
 * Paths in JSON are percent-encoded. */
#pragma once

#include "cli/client/client.h"
#include "cli/workspace/selection.h"
#include "lib/base/uuid.h"

#define WORKSPACE_KEY "berth.workspace"
#define WORKSPACE_RECORD "workspace.json"
#define WORKSPACE_FORMAT 2

/* Starts as WORKSPACE_CLOSED. */
struct workspace {
    struct client *client;
    json_t *sandbox; /* the API's view; a new one has only its id */
    const char *sandbox_id;
    struct uuid id;
    int dir;
    json_t *record;
    json_t *patterns;
    struct folder folder;
    struct repositories repositories;
    struct selection selection;

    /* See remote.h. */
    const char *user;
    bool from_disk;
    bool is_pushing;   /* so only the sandbox itself will do */
    bool stores_large; /* contents, until it is closed */
    struct rows large;
    int64_t bytes_read;
    int time_limit_s;
    char *mark;
    int64_t booted_ns;
    bool has_read_guest;

    /* See history.h. */
    json_t *last_sync;
    json_t *unwritten;
    json_t *cut_push;
    json_t *sent_tips;
    char *branch;
};

#define WORKSPACE_CLOSED {.dir = -1, .folder = FOLDER_CLOSED}
#define auto_workspace __attribute__((cleanup(workspace_close)))

/* The id in a sandbox or its description, or NULL. */
const char *workspace_of(const json_t *sandbox);

/* For a sandbox that is being made. */
int workspace_create(struct workspace *workspace, struct client *client, const char *id,
                     const char *sandbox_id, const struct arguments *arguments, struct error *err);
/* Fails with the reason no_workspace if the sandbox has no working folder. */
int workspace_open(struct workspace *workspace, struct client *client, const char *sandbox_id,
                   struct error *err);
/* Saves the stamps if need be. */
void workspace_close(struct workspace *workspace);

/* Adds the patterns of the options, for this run or from now on. */
int workspace_add_patterns(struct workspace *workspace, const struct arguments *arguments,
                           bool for_good, struct error *err);

/* A copy of the disk lacks what is in such a volume. */
bool workspace_has_volume(const struct workspace *workspace);
/* What the user calls the sandbox. */
const char *workspace_sandbox_name(const struct workspace *workspace);

/* The one sandbox that was made from the current folder, or from one above it. */
int workspace_find_sandbox(struct client *client, char **ret_id, struct error *err);

/* Reads workspace.json, and first makes it if the workspace has the earlier format. */
int workspace_read_record(int records, const char *id, json_t **ret, struct error *err);
/* Whether the record is of this client's server and project. */
bool workspace_is_of_server(const json_t *record, const struct client *client);

/* Forgets the workspaces that have had no sandbox and no use for 30 days. */
void workspaces_expire(struct client *client);
/* Converts a workspace from format 1. */
int workspace_migrate(int dir, const char *id, struct error *err);

/* These undo and make the encoding of paths in JSON. The caller frees the first's result. */
char *path_from_json(const json_t *object, const char *key);
json_t *path_to_json(const char *path);
