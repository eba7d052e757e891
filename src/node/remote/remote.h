/* Joining a bucket, and telling control about it. On a node that has no bucket these do next to
 * nothing. docs/storage.md shows the bucket's layout. */
#pragma once

#include "node/state.h"
#include "protocol/node/node_calls.h"

/* Must be called before the process has threads or children. */
int remote_open(struct node *node, struct error *err);
/* Refuses a secret key that is not the bucket's, gives an empty bucket this home's kernel and base
 * template, and points node->catalog at the mirror. */
int remote_start(struct node *node, struct error *err);

/* Sets stored_as in each report. */
void remote_add_stored_keys(const struct node *node, struct sandbox_report_list reports,
                            struct arena *arena);
/* Sets the members that only a node with a bucket has. They borrow from vmm. */
void remote_describe(const struct node *node, const struct vmm_build *vmm, struct arena *arena,
                     struct node_info *info);
