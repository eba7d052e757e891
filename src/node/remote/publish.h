/* Putting this home's kernel, templates and authorities into the bucket's catalog. None of this
 * touches the mirror, so berth setup can do it beside a server. */
#pragma once

#include "node/bucket/bucket.h"
#include "node/node.h"
#include "node/state.h"

#define KERNEL_ENTRY "kernel.json"
#define BASE_ENTRY "templates/default/base/latest.json"

/* Uploads a kernel's or a template's assets, and then the document. Without replaces, one that is
 * there stays, and that is EEXIST. */
int publish_entry(const struct node *node, const struct visit *visit, const char *path,
                  const json_t *document, bool replaces, struct error *err);

/* The kernel and the base template, if the home has them and the bucket has not. */
int publish_first(const struct node *node, struct error *err);

/* For a process other than the node's. */
int publish_alone(const struct node *node, enum publishing what, struct error *err);
