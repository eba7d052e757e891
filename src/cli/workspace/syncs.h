/* The files of a workspace's syncs. A sync is one push or one pull.
 *
 *   syncs/SYNC.json      struct sync_record
 *   syncs/SYNC.changes   a listing of each base that the sync moved, from old to new
 *
 * history.h says how they are used. In each function, dir is the workspace's folder. */
#pragma once

#include "protocol/cli/workspace.h"

#define SYNCS_FOLDER "syncs"

struct sync {
    struct uuid id;
    struct sync_record record;
    bool is_being_replaced; /* the next sync will be its replaced_by */
};

struct sync_list {
    LIST_MEMBERS(struct sync);
};

/* Gives the sync and its ancestors, the oldest first. An empty id gives none. */
int syncs_read_line(int dir, struct uuid id, struct arena *arena, struct sync_list *ret,
                    struct error *err);
/* The same for the latest pull from a sandbox, if there was one. */
int syncs_read_last_pull(int dir, const char *sandbox_id, struct arena *arena,
                         struct sync_list *ret, struct error *err);
/* Appends every sync of the workspace, the oldest first. */
int syncs_read_all(int dir, struct arena *arena, struct sync_list *into, struct error *err);
/* A pull whose file is missing has no changes. */
int sync_read_changes(int dir, const struct sync *sync, struct buffer *ret, struct error *err);
bool sync_has_changes(int dir, struct uuid id);

int sync_write(int dir, const struct sync *sync, struct error *err);
int sync_write_changes(int dir, struct uuid id, struct bytes changes, struct error *err);
int sync_set_last_pull(int dir, const char *sandbox_id, struct uuid id, struct error *err);
/* Removes a pull's changes, so that it counts for nothing. records is the home's workspaces/. */
int sync_revoke(int records, struct uuid workspace, struct uuid id, struct error *err);
