/* Writes patches between stored versions of a file. */
#pragma once

#include "cli/workspace/folder.h"

typedef int patch_writer(void *context, struct bytes piece, struct error *err);

/* Writes the unified diff between two stored versions, under an absolute path. A version that is
 * not stored counts as binary. */
int patch_write(struct folder *folder, const char *path, const struct version *old,
                const struct version *new, patch_writer *write, void *context, struct error *err);
