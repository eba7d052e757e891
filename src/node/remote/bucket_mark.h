/* The bucket's mark, bucket.json, which says whose bucket it is and whether it is encrypted.
 *
 * It is {format, proof}, where proof is sealed with the secret key. Only what is sealed can be
 * trusted. That is {id, migrating?}; in format 1 it is empty, and the proof itself serves as the
 * id. A home keeps the last mark that it accepted, with the bucket's URL, in mirror/origin.json. */
#pragma once

#include "node/bucket/bucket.h"
#include "node/state.h"

/* Accepts only an encrypted bucket that was begun with the secret key. It begins one that has no
 * mark. */
int bucket_mark_join(const struct node *node, const struct visit *visit, json_t **ret_mark,
                     struct error *err);

/* Saves the mark in the home. */
int bucket_mark_remember(const struct node *node, json_t *mark, struct error *err);
/* The bucket's id, for the caller to free; NULL unless the home has joined it as an encrypted one.
 */
char *bucket_mark_recall(const struct node *node);

/* Encrypts a bucket of format 1, and gives the number of objects that needed it. Unless the caller
 * trusts the bucket, the home must have last known it in that format. */
int bucket_mark_migrate(const struct node *node, bool trusts_bucket, struct error *err);
