/* The highest heartbeat of the cluster's database that this node has been told; see
 * store/cluster.h. It outlasts the node's process, so that replicas which start on an older
 * database find that out. */
#pragma once

#include "node/state.h"

/* Raises it to the given one, and gives it. */
int64_t heartbeat_raise(const struct node *node, int64_t beats);
