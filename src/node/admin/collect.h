/* The collector removes the boot snapshots, assets and VMM builds that are not pinned and that no
 * stored document needs. */
#pragma once

#include "node/state.h"

/* Ends the caller's pins, and collects. What it fails to remove is left for the next node.collect.
 */
void collect_now(const struct node *node);
