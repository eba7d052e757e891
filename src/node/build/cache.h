/* What imports and builds can use again: cache/PROJECT/layer-DIGEST, as it was fetched, and
 * cache/PROJECT/step-KEY, a build's disk after a step. Any of it can go at any time that no job
 * holds it. A project sees only its own, so that knowing a digest gives nobody a private layer. */
#pragma once

#include "lib/image/catalog.h"
#include "node/state.h"

#define CACHE_FOLDER "cache"

/* Its path in the node's folder, for the caller to free. kind is "layer" or "step". */
int cache_path(const json_t *request, const char *kind, const char *digest, char **ret,
               struct error *err);
/* Whether it is there. That counts as a use. */
bool cache_touch(const struct node *node, const char *path);
/* Moves a file of the node's filesystem in, durably. */
int cache_adopt(const struct node *node, int dir, const char *name, const char *path,
                struct error *err);

/* Appends the data frames that come next on a connection to a file, up to their end. digest may be
 * NULL. */
int cache_receive(const struct node *node, int connection, int file, char digest[DIGEST_SIZE],
                  struct error *err);
