/* A workspace ties a folder on this host to the sandbox that was made from it, and to that
 * sandbox's forks. They all have its id in their metadata. Everything that is known about it stays
 * in the client's home, out of the guests' reach:
 *
 *   workspaces/ID/workspace.json   struct workspace_record
 *   workspaces/ID/syncs/           see syncs.h
 *   workspaces/ID/sandboxes/       for each sandbox: SANDBOX.json, a struct sandbox_syncs, and
 *                                  SANDBOX.stamps, a listing
 *   workspaces/ID/commits.json     see branches.h
 *   workspaces/ID/skipped          the folders that the guest need not list, each ended by a NUL
 *
 * protocol/cli/workspace.h has the structs of these documents. */
#pragma once

#include "cli/client/client.h"
#include "cli/workspace/selection.h"
#include "cli/workspace/syncs.h"
#include "protocol/api/sandboxes.h"

/* Starts as WORKSPACE_CLOSED. */
struct workspace {
    struct client *client;
    struct arena arena;          /* lasts until the workspace is closed */
    struct sandbox_view sandbox; /* for a sandbox that is being made, only the id is set */
    struct uuid id;
    int dir;
    struct workspace_record record;
    struct text_list patterns; /* the record's, and then those of this run */
    struct folder folder;
    struct repositories repositories;
    struct selection selection;

    /* How the guest is asked, and what it has said; see remote.h. */
    const char *user;
    bool from_disk;
    bool is_pushing;   /* a copy of the disk cannot stand in for the sandbox */
    bool stores_large; /* large contents are stored too, until the workspace is closed */
    struct rows large; /* the rows of those contents */
    int64_t bytes_read;
    int time_limit_s;
    char *mark;
    int64_t booted_ns;
    bool has_read_guest;

    /* What history_load has found; see history.h. */
    const struct sync *last_sync; /* NULL until the first push has ended */
    struct sync_list unwritten;   /* pulls that count, of which the next sync gets copies */
    struct sync *cut_push;        /* a push that began and did not end, or NULL */
    struct repository_tips_list sent_tips; /* its items are NULL if they were not recorded */
    char *branch;
};

#define WORKSPACE_CLOSED {.dir = -1, .folder = FOLDER_CLOSED}
#define auto_workspace __attribute__((cleanup(workspace_close)))

/* Returns whether a sandbox with these settings has a workspace, and gives its id. ret may be NULL.
 */
bool workspace_of(const struct sandbox_settings *settings, struct uuid *ret);

/* Records a new workspace for a sandbox that is being made. */
int workspace_create(struct workspace *workspace, struct client *client, struct uuid id,
                     const char *sandbox_id, const struct arguments *arguments, struct error *err);
/* Fails with REASON_NO_WORKSPACE if the sandbox has no working folder. */
int workspace_open(struct workspace *workspace, struct client *client, const char *sandbox_id,
                   struct error *err);
/* Also saves the guest's stamps, if any file was read. */
void workspace_close(struct workspace *workspace);

/* Adds the patterns of --include and --exclude, for this run or for good. */
int workspace_add_patterns(struct workspace *workspace, const struct arguments *arguments,
                           bool for_good, struct error *err);

/* Whether a volume is mounted in the working folder. A copy of the disk lacks the volume's files.
 */
bool workspace_has_volume(const struct workspace *workspace);
/* Returns the sandbox's name, or else its short id. */
const char *workspace_sandbox_name(const struct workspace *workspace);

/* Finds the one sandbox that was made from the current folder, or from a folder above it. */
int workspace_find_sandbox(struct client *client, char **ret_id, struct error *err);

/* Reads workspace.json. A workspace of format 1 is migrated first. */
int workspace_read_record(int records, struct uuid id, struct arena *arena,
                          struct workspace_record *ret, struct error *err);
/* Whether the record is of this client's server and project. */
bool workspace_is_of_server(const struct workspace_record *record, const struct client *client);
