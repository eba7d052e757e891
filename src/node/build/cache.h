/* The cache holds what imports and builds can use again:
 *
 *   cache/PROJECT/layer-DIGEST  a layer, as it was fetched
 *   cache/PROJECT/step-KEY      a build's disk after a step
 *
 * Anything may be evicted unless a running job has used it. A project sees only its own entries, so
 * that knowing a digest gives nobody a private layer. */
#pragma once

#include "node/state.h"

#define CACHE_FOLDER "cache"
#define CACHED_LAYER "layer"
#define CACHED_STEP "step"

/* An entry's path in the node's folder, for the caller to free. kind is one of the two above. */
int cache_path(const char *project, const char *kind, const char *digest, char **ret,
               struct error *err);
/* Whether the entry exists. Asking counts as a use. */
bool cache_touch(const struct node *node, const char *path);
/* Moves a file of the node's filesystem into the cache, durably. */
int cache_adopt(const struct node *node, int dir, const char *name, const char *path,
                struct error *err);

/* Appends the data frames that come next on a connection to a file, up to their end. digest may be
 * NULL. */
int cache_receive(const struct node *node, int connection, int file, char digest[DIGEST_SIZE],
                  struct error *err);
