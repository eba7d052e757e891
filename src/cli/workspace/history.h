/* Works out each path's base, which is the version that the changes of both sides are measured
 * from, by replaying the pushes and pulls that a sandbox has seen.
 *
 * Syncs form a tree. A guest holds the id of its latest sync as its mark, so a fork starts from its
 * parent's sync, and a rollback returns to an earlier one. A mark that ends in "?" names a push
 * that has begun and not ended.
 *
 * The folder keeps what was pulled after the mark, so those pulls count as well. The next sync gets
 * copies of them as its ancestors, and a copy shares its original's file of changes. A pull whose
 * file of changes is missing has not ended, or was undone, and counts for nothing. */
#pragma once

#include "cli/workspace/workspace.h"

enum history_scope {
    HISTORY_OWN,
    HISTORY_WITH_SIBLINGS, /* pulls from other sandboxes count too, as work that this one undid */
};

/* Sets the rows' bases according to workspace->mark, and loads the guest's stamps.
 * workspace->last_sync stays NULL if the first push has not ended. */
int history_load(struct workspace *workspace, enum history_scope scope, struct error *err);
/* Fails, and tells the user what to do, if the first push has not ended. */
int history_require(const struct workspace *workspace, struct error *err);

/* After a push that was cut short, only the guest's files show how far it came. The first function
 * lists their rows. Once those have been read, the second moves the bases of those that arrived. */
int history_list_unconfirmed(struct workspace *workspace, struct rows *ret, struct error *err);
int history_confirm_push(struct workspace *workspace, struct error *err);

/* Calls repositories_check_branch with the branch of the last sync. */
int history_check_branch(struct workspace *workspace, bool accepts, struct error *err);

/* Writes a new sync without its changes, and gives its id. The caller sets the record's kind and
 * the members that only that kind has. */
int history_add(struct workspace *workspace, struct sync_record record, struct uuid *ret,
                struct error *err);
