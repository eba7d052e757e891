/* Stages the files of a sandbox's commits in the user's repositories.
 *
 * A pull puts those files in the work tree. git would refuse to merge the commits over them, unless
 * the index has them too. */
#pragma once

#include "cli/workspace/guest_changes.h"

/* Lists the changes to the indexes, in the workspace's arena. journals has the earlier pulls, whose
 * entries are taken back if the sandbox's commits no longer have them. */
int staging_plan(struct guest_changes *work, struct pull_journal_list journals,
                 struct staged_list *into, struct error *err);
int staging_apply(struct repositories *repositories, struct staged_list staged, struct error *err);
/* Leaves alone what the user has committed or staged since. */
int staging_undo(struct repositories *repositories, struct staged_list staged, struct error *err);
