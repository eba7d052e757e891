/* An orphan is a sandbox that must leave this node while the node has its only copy.
 *
 * Such a folder moves to orphans/SANDBOX.ID, and from there to the bucket as the bundle
 * sandboxes/SANDBOX/ID. server/control/resources/orphans.h says what becomes of it. */
#pragma once

#include "node/bucket/bucket.h"
#include "node/sandbox/sandbox.h"

/* Takes a held sandbox off the node. Its folder is deleted only if the bucket has the same state.
 */
int orphans_discard(struct sandbox *sandbox, struct error *err);

/* The keys of those that are still on the node. */
struct text_list orphans_list(const struct node *node, struct arena *arena);
/* Starts a thread that uploads them, and that tries again until none is left. */
void orphans_upload_later(const struct node *node);
/* Uploads one now, if the node has it. */
int orphans_upload(const struct node *node, const struct bucket_session *session, const char *key,
                   struct error *err);
/* Removes any bundle from the bucket, and the folder if the node has one of that key. */
int orphans_delete(const struct node *node, const struct bucket_session *session, const char *key,
                   struct error *err);
