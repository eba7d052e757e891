/* Puts this home's kernel, templates and authorities into the bucket's catalog. None of this
 * touches the mirror, so berth setup can do it beside a server. */
#pragma once

#include "node/bucket/bucket.h"
#include "node/node.h"
#include "node/remote/catalog_entry.h"
#include "node/state.h"

/* Uploads the entry's assets, and then its document. */
int publish_entry(const struct node *node, const struct bucket_session *session,
                  const struct catalog_entry *entry, enum bucket_writing writing,
                  struct error *err);

/* Publishes the kernel and the base template, if the home has them and the bucket has not. */
int publish_first(const struct node *node, struct error *err);

/* Publishes from a process other than the running node, such as berth setup. */
int publish_alone(const struct node *node, enum publishing what, struct error *err);
