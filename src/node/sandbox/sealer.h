/* Gives snapshots their checksums soon after they are taken, with CPU time that nothing else wants.
 */
#pragma once

#include "node/state.h"

int sealer_start(const struct node *node, struct error *err);
/* path is a snapshot's, in the node's folder. */
void sealer_add(const char *path);
/* Adds every snapshot, and every sandbox's saved state. */
void sealer_add_all(const struct node *node);
