/* Snapshots in the bucket, of which the node's copies are a cache. */
#pragma once

#include "node/bucket/bucket.h"
#include "node/state.h"

/* Fetches the snapshot at this path in the node's folder, with all that it pins, unless the node
 * has it. The first does nothing on a node with no bucket. The second can be canceled. */
int remote_need_snapshot(const struct node *node, const char *path, struct error *err);
int remote_fetch_snapshot(const struct node *node, const struct bucket_session *session,
                          const char *path, struct error *err);

/* Removes the stored snapshots that have been unused for that long, and leaves such assets to the
 * collector. */
int remote_evict(const struct node *node, int64_t unused_ms, int64_t *freed, struct error *err);
