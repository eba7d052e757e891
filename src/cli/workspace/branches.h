/* Puts a sandbox's commits on branches under berth/, and moves no other branch.
 *
 * The workspace's commits.json, a struct commits_record, has the commits that have come back, and
 * the latest one for each sandbox, repository and name. */
#pragma once

#include "cli/workspace/commits.h"

/* Adds the objects to the user's repositories, and moves berth's branches. */
int branches_receive(struct workspace *workspace, const struct commits *list, struct error *err);

/* The record is empty if no commit has come back yet. */
int branches_read_record(const struct workspace *workspace, struct arena *arena,
                         struct commits_record *ret, struct error *err);
bool branches_have_received(const struct commits_record *record, const char *commit);
/* Returns the commit that last came back under this name from this sandbox, or NULL. */
const char *branches_last_tip(const struct commits_record *record,
                              const struct workspace *workspace, const struct commits *commits,
                              const char *name);
