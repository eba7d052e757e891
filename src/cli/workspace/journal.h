/* Carries out a pull on the host so that it can be undone, also when it is cut short.
 *
 *   pulls/NUMBER/pull.json   {format, state, workspace, sync, sandbox, name, branch?, staged}
 *   pulls/NUMBER/steps       a listing: each path's old and new version, and its old mode
 *   pulls/NUMBER/kept/       each file that was overwritten or deleted, under its own path
 *   pulls/NUMBER/undone/     the same for its undo
 *
 * All of it is durable before the folder changes. state is "begun", "done" or "undone". */
#pragma once

#include "cli/workspace/plan.h"
#include "cli/workspace/workspace.h"

#define PULLS_FOLDER "pulls"
#define JOURNAL_STEPS "steps"

/* Writes the journal, changes the index and the folder, and makes the sync count. staged is as in
 * staging.h. */
int journal_apply(struct workspace *workspace, const struct plan *plan, json_t *staged,
                  const char *sync, struct error *err);

/* The journals that are not undone, the oldest first. Each gains its "number". */
int journal_list(const struct folder *folder, json_t **ret, struct error *err);
/* The one among them that was cut short, or NULL. */
json_t *journal_find_unfinished(const json_t *journals);
/* Sets each pulled path to whether the latest pull to write it was another sandbox's, with other
 * content. */
int journal_list_overwritten(const struct workspace *workspace, json_t *into, struct error *err);

/* Takes a pull's changes back, by a merge where a file has been edited since. Returns the exit
 * code. One that was cut short meets no conflict: such a file stays as it is. */
int journal_undo(struct folder *folder, json_t *journal, struct conflict_policy on_conflict,
                 bool only_shows, bool is_quiet, struct error *err);
