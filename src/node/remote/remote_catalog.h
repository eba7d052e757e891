/* Templates, the kernel and authorities, wherever they are kept. A lone node has them in its own
 * folder. A node with a bucket reads them from its mirror, and changes them in the bucket. */
#pragma once

#include "lib/base/hash_map.h"
#include "node/state.h"
#include "protocol/images/kernel.h"
#include "protocol/node/machine.h"

#define TEMPLATE_AGE_MS 2000

/* These are like their counterparts in lib/image/catalog.h. The first reads a mirror that is at
 * most max_age_ms old, which may be FOREVER. */
int remote_find_template(const struct node *node, const char *project, const char *reference,
                         int max_age_ms, struct arena *arena, struct template *ret,
                         struct error *err);
int remote_list_templates(const struct node *node, const char *project, struct arena *arena,
                          struct template_list *ret, struct error *err);
int remote_complete_template(const struct node *node, const char *project,
                             struct template *template, struct arena *arena, struct error *err);
int remote_add_template(const struct node *node, const char *project, struct template *template,
                        struct arena *arena, struct error *err);
int remote_remove_template(const struct node *node, const char *project, const char *name,
                           const char *tag, struct error *err);

/* Afterwards the node has the kernel's assets, and those of template unless that is NULL. */
int remote_kernel(const struct node *node, const struct template *template, struct arena *arena,
                  struct guest_kernel *ret, struct error *err);

/* A project's authority is made on first use. */
int remote_authority(const struct node *node, const char *project, struct arena *arena,
                     struct public_authority *ret, struct error *err);
int remote_forget_authority(const struct node *node, const char *project, struct error *err);
/* The path, from a keeper's folder, of the file with the authority's key. */
const char *remote_authority_path(const struct node *node, const struct public_authority *authority,
                                  struct arena *arena);

/* Adds the names of the assets, VMM builds and templates that the node caches for the bucket. */
void remote_add_cached(const struct node *node, struct hash_map *set);
