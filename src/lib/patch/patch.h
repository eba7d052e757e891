/* Changes as a unified diff, in the form that git writes and `git apply` and `patch -p1` read. */
#pragma once

#include "lib/base/file.h"

/* Larger files count as binary. */
#define PATCH_FILE_LIMIT (8 * MIB)

struct change {
    const char *path;
    const struct stat *before; /* either is NULL if that side lacks the path */
    const struct stat *after;
    const char *before_file; /* where each can be opened */
    const char *after_file;
};

/* Folders, owners and special files leave no trace in a patch. Runs diff(1). */
int patch_append(struct buffer *out, const struct change *change, struct error *err);
