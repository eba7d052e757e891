/* Changes as a unified diff, in the form that git writes and `git apply` and `patch -p1` read. */
#pragma once

#include "guest/tree_diff.h"

/* Larger files count as binary. */
#define PATCH_FILE_LIMIT (8 * MIB)

/* Folders, owners and special files leave no trace in a patch. Runs diff(1). */
int patch_append(struct buffer *out, const struct change *change, struct error *err);
