/* Finds what a sandbox's new commits would do to the user's work tree. */
#pragma once

#include "cli/workspace/commits.h"

/* Adds each path in which two commits differ. Its value is the "MODE OID" that it has in the later
 * one, or "" if it is deleted there. */
int commit_paths_between(struct git_call git, const char *from, const char *to, struct arena *arena,
                         struct hash_map *into, struct error *err);

/* new lists the commits, one on each line. This sets commits->changes_ignore_files. It fails with
 * REASON_GIT_FAILED if a merge or a checkout would overwrite an ignored file, which git would do
 * silently. */
int commit_paths_check(struct workspace *workspace, struct commits *commits, struct bytes new,
                       struct error *err);
