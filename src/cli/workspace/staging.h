/* A pull puts the files of a sandbox's commits in the work tree. git would refuse to merge those
 * commits over them, unless they are in the index too. So a pull stages them.
 *
 * What it stages is an array of {place, head, path, old, new}. The last two are "MODE OID", or ""
 * for no entry. */
#pragma once

#include "cli/workspace/guest_changes.h"

/* journals has the earlier pulls, whose entries are taken back when they no longer hold. */
int staging_plan(struct guest_changes *work, const json_t *journals, json_t *into,
                 struct error *err);
int staging_apply(struct repositories *repositories, const json_t *staged, struct error *err);
/* Leaves what has been committed or staged since. */
int staging_undo(struct repositories *repositories, const json_t *staged, struct error *err);
