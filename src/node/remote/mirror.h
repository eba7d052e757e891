/* The node's copy of the bucket's catalog. It is laid out as lib/image/catalog.h says, so the same
 * code reads a home's own catalog and this one. Authorities lie unsealed in it. */
#pragma once

#include "node/bucket/bucket.h"
#include "node/remote/catalog_entry.h"
#include "node/state.h"

#define MIRROR_FOLDER "mirror"

/* Returns the folder's descriptor. */
int mirror_open(const struct node *node, struct error *err);

/* Updates the copy unless it is newer than max_age_ms. A hurried caller waits only briefly for a
 * bucket that is away. An object that cannot be read keeps its earlier copy, and holds up no other.
 */
int mirror_refresh(const struct node *node, int max_age_ms, bool is_hurried, struct error *err);
/* Fails if the last refresh could not read an object whose path has this prefix. */
int mirror_check(const char *prefix, struct error *err);

/* What the kernel or one template needs. */
struct mirror_summary {
    const char *path;
    const char *digest; /* of a template; NULL for the kernel */
    struct digest_list assets;
};

struct mirror_summaries {
    LIST_MEMBERS(struct mirror_summary);
};

/* As of the end of the last refresh. */
struct mirror_summaries mirror_summarize(struct arena *arena);

/* These two work on the bucket itself, where an authority is sealed. Reading checks the entry. */
int mirror_get(const struct node *node, const struct bucket_session *session, const char *path,
               struct arena *arena, struct catalog_entry *ret, struct error *err);
int mirror_put(const struct node *node, const struct bucket_session *session,
               const struct catalog_entry *entry, enum bucket_writing writing, struct error *err);
