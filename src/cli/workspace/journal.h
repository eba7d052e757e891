/* Carries out a pull on the host in such a way that it can be undone, even if it is cut short.
 *
 *   pulls/NUMBER/pull.json   struct pull_journal
 *   pulls/NUMBER/steps       a listing of each path's old and new version, and its old mode
 *   pulls/NUMBER/kept/       each file that the pull overwrote or deleted, under its own path
 *   pulls/NUMBER/undone/     the same for its undo
 *
 * All of this is on disk before the working folder changes. */
#pragma once

#include "cli/workspace/plan.h"
#include "cli/workspace/workspace.h"

#define PULLS_FOLDER "pulls"
#define JOURNAL_STEPS "steps"

/* Writes the journal, changes the index and the folder, and then writes the sync's changes, which
 * makes it count. */
int journal_apply(struct workspace *workspace, const struct plan *plan, struct staged_list staged,
                  struct uuid sync, struct error *err);

/* Gives the journals of the pulls that were not undone, the oldest first. */
int journal_list(const struct folder *folder, struct arena *arena, struct pull_journal_list *ret,
                 struct error *err);
/* Returns the latest of them that was cut short, or NULL. */
struct pull_journal *journal_find_unfinished(struct pull_journal_list journals);
/* Adds to the set each path that was pulled from this sandbox, and that a later pull from another
 * sandbox has given other content. */
int journal_list_overwritten(const struct workspace *workspace, struct hash_map *into,
                             struct error *err);

/* Takes a pull's changes back, with a merge where a file has been edited since. Returns the exit
 * code. A pull that was cut short meets no conflict: an edited file then stays as it is. */
int journal_undo(struct folder *folder, struct pull_journal *journal,
                 struct conflict_policy on_conflict, bool only_shows, bool is_quiet,
                 struct error *err);
