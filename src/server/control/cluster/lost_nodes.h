/* What becomes of the sandboxes of a node that the cluster has given up. */
#pragma once

#include "server/store/cluster.h"

/* 1 if the node has been given up, or forgotten. */
int lost_node_check(struct store *store, const char *node, struct error *err);
/* In the transaction that gives the node up: fails the sandboxes that only this node has. */
int lost_node_fail_sandboxes(struct store *store, const char *node, struct error *err);

/* 1 with the state that a sandbox could go back to without its node. That is the wanted snapshot,
 * or if wanted is empty, the newer of its last state and its last snapshot in the bucket. */
int lost_node_find_fallback(struct store *store, const char *sandbox, const char *wanted,
                            struct bucket_copy *ret, struct error *err);
