/* The node's copy of the bucket's catalog. It is laid out as lib/image/catalog.h says, so the same
 * code reads both. Its authorities are unsealed. */
#pragma once

#include "node/bucket/bucket.h"
#include "node/bucket/entry.h"
#include "node/state.h"

#define MIRROR_FOLDER "mirror"

/* Returns the folder's descriptor. */
int mirror_open(const struct node *node, struct error *err);

/* Makes the copy no older than that. A hurried caller waits only briefly for a bucket that is away.
 * An object that cannot be read keeps its earlier copy, and holds up no other. */
int mirror_refresh(const struct node *node, int max_age_ms, bool is_hurried, struct error *err);
/* Fails if the last refresh could not read an object whose path starts so. */
int mirror_check(const char *prefix, struct error *err);

/* {PATH: DOCUMENT} of the kernel and the templates, which must not be changed. */
json_t *mirror_entries(void);

/* An authority as the bucket holds it at this path, and back. */
int mirror_seal_authority(const struct node *node, const char *path, const json_t *authority,
                          json_t **ret, struct error *err);
/* Reads and checks an object of the catalog, and unseals it if need be. */
int mirror_get(const struct node *node, const struct visit *visit, const char *path, json_t **ret,
               struct error *err);
