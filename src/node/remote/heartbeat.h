/* Replicas increment a counter in the cluster's database, the heartbeat, and tell it to the nodes;
 * see server/store/cluster.h. A node keeps the highest that it has been told, also across restarts,
 * so replicas that start on an older copy of the database find that out. */
#pragma once

#include "node/bucket/bucket.h"
#include "node/state.h"

/* Notes a heartbeat, and returns the highest so far. */
int64_t heartbeat_raise(const struct node *node, int64_t beats);

/* The bucket has a copy, for a cluster whose nodes are all new. Storing never waits, and does
 * nothing if the copy was stored within the interval. */
void heartbeat_store_later(const struct node *node, int64_t interval_ms);
int heartbeat_fetch(const struct node *node, const struct bucket_session *session,
                    struct error *err);
