/* The pushes and pulls of a workspace, from which a sandbox's base is worked out.
 *
 *   syncs/SYNC.json      {format, parent?, kind, changes, sandbox, branch?, at_ms, unmarked?,
 *                         tips?, replaced_by?}
 *   syncs/SYNC.changes   a listing of each base that it moved, from old to new
 *
 * Syncs form a tree. A guest holds the id of its latest one as its mark, so a fork starts from its
 * parent's, and a rollback returns to an earlier one. A mark that ends in "?" is of a push that has
 * begun and not ended.
 *
 * The folder keeps what was pulled after the mark, so those pulls count as well, and the next sync
 * gets copies of them for parents. A copy names the original's file in `changes`. A pull whose file
 * is missing has not ended, or was undone, and counts for nothing. */
#pragma once

#include "cli/workspace/workspace.h"

#define SYNCS_FOLDER "syncs"

enum history_scope {
    HISTORY_OWN,
    HISTORY_WITH_SIBLINGS, /* what was pulled from any other sandbox counts as rolled back here */
};

/* Sets the rows' bases by workspace->mark, and loads the guest's stamps. last_sync stays NULL if
 * the first copy has not ended. */
int history_load(struct workspace *workspace, enum history_scope scope, struct error *err);
/* Fails, with the way out, in that case. */
int history_require(const struct workspace *workspace, struct error *err);

/* After a push that was cut short: the rows whose content in the guest tells how far it came, and
 * then, once that is known, the conclusion. */
int history_list_unconfirmed(struct workspace *workspace, struct rows *ret, struct error *err);
int history_confirm_push(struct workspace *workspace, struct error *err);

/* As repositories_check_branch, against the branch of the last sync. */
int history_check_branch(struct workspace *workspace, bool accepts, struct error *err);

/* Writes a sync, all but its changes, and gives its id. extra has further members, or is NULL. */
int history_add(struct workspace *workspace, const char *kind, json_t *extra, struct uuid *ret,
                struct error *err);
int history_write_changes(int dir, const char *sync, struct bytes changes, struct error *err);
int history_write_sync(int dir, const char *sync, json_t *document, struct error *err);
int history_set_last_pull(int dir, const char *sandbox_id, const char *sync, struct error *err);
/* Makes a pull count for nothing. */
int history_revoke(int records, const char *workspace_id, const char *sync, struct error *err);
