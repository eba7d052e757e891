/* Keeps the bucket up with the nodes. Suspended and stopped sandboxes and snapshots are copied
 * there, a few at a time, and what nothing needs any more is removed. */
#pragma once

#include "server/control/core/state.h"
#include "server/store/cluster.h"

/* In a transaction: records a sandbox's copy, and lets the bucket remove the one before. */
int copies_replace(struct store *store, const char *sandbox, const struct bucket_copy *copy,
                   struct error *err);
/* Begins the copies that are due, each on a thread of its own. */
int copies_start(struct control *control, struct error *err);
/* Waits for those threads, once control is closing. */
void copies_await_all(struct cluster *cluster);
/* Copies the snapshot to the bucket now, if the node could not get it otherwise. */
int copies_ensure_snapshot(struct control *control, const char *id, const char *node,
                           struct error *err);
/* The sandbox or snapshot of a key FOLDER/OWNER/UPLOAD. False if the key has another shape. */
bool copies_owner_of(const char *key, struct uuid *ret);
int copies_collect(struct control *control, int64_t *ret_freed_bytes, struct error *err);
