/* An OCI layer, applied to a tree: a tar archive that may be compressed, with whiteouts. */
#pragma once

#include "packer/tree.h"

/* diff_id is the SHA-256 that the tar must have, or NULL. */
int layer_apply(struct tree *tree, int fd, const char *diff_id, struct error *err);
