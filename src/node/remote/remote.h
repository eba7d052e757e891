/* What the rest of the node asks of its bucket. Without one, each of these does what a lone node
 * would, which mostly is nothing. docs/storage.md shows the bucket's layout. */
#pragma once

#include "node/sandbox/sandbox.h"

/* Before the process has threads or children. */
int remote_open(struct node *node, struct error *err);
/* Refuses a secret key that is not the bucket's, gives an empty bucket this home's kernel and base
 * template, and points node->catalog at the mirror. */
int remote_start(struct node *node, struct error *err);

/* Adds to each status "stored_as": the key under which the bucket has that state, or "". */
void remote_add_stored_keys(const struct node *node, json_t *statuses);
/* Adds templates, host, host_class and the number of orphans. */
void remote_describe(const struct node *node, const json_t *engine, json_t *info);

#define TEMPLATE_AGE_MS 2000

/* As catalog_find_template, from a mirror of at most that age, which may be FOREVER. */
int remote_find_template(const struct node *node, const char *project, const char *reference,
                         int max_age_ms, json_t **ret, struct error *err);
int remote_list_templates(const struct node *node, const char *project, json_t **ret,
                          struct error *err);
/* As catalog_complete_template, catalog_add_template and catalog_remove_template. */
int remote_complete_template(const struct node *node, const char *project, json_t *template,
                             struct error *err);
int remote_add_template(const struct node *node, const char *project, json_t *template,
                        struct error *err);
int remote_remove_template(const struct node *node, const char *project, const char *name,
                           const char *tag, struct error *err);

/* As catalog_kernel. Afterwards its assets are on the node, and those of template, if given. */
int remote_kernel(const struct node *node, const json_t *template, json_t **ret, struct error *err);

/* As vault_authority and vault_forget_authority. */
int remote_authority(const struct node *node, const char *project, json_t **ret, struct error *err);
int remote_forget_authority(const struct node *node, const char *project, struct error *err);
/* The path, from a keeper's folder, of the key to a machine's authority. The caller frees it. */
char *remote_authority_path(const struct node *node, const json_t *authority);

/* Fetches the snapshot at this path, and what it pins, unless the node has it. */
int remote_need_snapshot(const struct node *node, const char *path, struct error *err);

/* Cancels the transfers of a sandbox that this request must not wait for. */
void remote_notice_call(const struct node *node, const json_t *request);

/* Removes stored snapshots that have been unused for that long, and lets go of such assets. */
int remote_evict(const struct node *node, int64_t unused_ms, int64_t *freed, struct error *err);
/* Adds the digests and engine names that the node keeps as a cache. */
void remote_add_cached(const struct node *node, json_t *set);
