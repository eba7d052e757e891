/* The bucket's mark, bucket.json, which says whose bucket it is and whether it is encrypted.
 *
 * Only its proof can be trusted, because that is sealed with the secret key. A home keeps the last
 * mark that it accepted, with the bucket's URL, in mirror/origin.json. */
#pragma once

#include "node/bucket/bucket.h"
#include "node/state.h"
#include "protocol/node/documents.h"

/* Accepts only an encrypted bucket that was begun with the secret key. A bucket that has no
 * mark is begun now. */
int bucket_mark_join(const struct node *node, const struct bucket_session *session,
                     struct arena *arena, struct bucket_mark *ret, struct error *err);

/* Saves the mark in the home. */
int bucket_mark_remember(const struct node *node, struct bucket_mark mark, struct error *err);
/* The bucket's id, for the caller to free; NULL unless the home has joined it as an encrypted one.
 */
char *bucket_mark_recall(const struct node *node);

/* Encrypts a bucket of format 1, and gives the number of objects that needed it. Unless the caller
 * trusts the bucket, the home must have last known it in that format. */
int bucket_mark_migrate(const struct node *node, bool trusts_bucket, struct error *err);
