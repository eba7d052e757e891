/* snapshot.create, snapshot.delete and sandbox.rollback. */
#pragma once

#include "node/state.h"

/* Makes the snapshot at this path in the node's folder the saved state of the sandbox whose folder
 * is dir. A failure before the last rename changes nothing. */
int snapshot_install_as_saved(const struct node *node, int dir, const char *path,
                              struct error *err);
