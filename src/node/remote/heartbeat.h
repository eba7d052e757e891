/* The highest heartbeat of the cluster's database that this node has been told; see
 * server/store/cluster.h. It outlasts the node's process, so that replicas which start on an older
 * database find that out. */
#pragma once

#include "node/bucket/bucket.h"
#include "node/state.h"

/* Raises it to the given one, and gives it. */
int64_t heartbeat_raise(const struct node *node, int64_t beats);

/* The bucket has it too, for a cluster whose nodes are all new. The first call does nothing if it
 * was stored within the interval, and never waits. */
void heartbeat_store_later(const struct node *node, int64_t interval_ms);
int heartbeat_fetch(const struct node *node, const struct visit *visit, struct error *err);
