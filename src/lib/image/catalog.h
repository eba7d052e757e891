/* The catalog: the guest kernel and the templates, as berth setup and builds leave them in the
 * node's folder.
 *
 *   kernel.json                        a struct guest_kernel
 *   templates/PROJECT/NAME/TAG.json    a struct template
 *   templates/PROJECT/NAME/@HASH.json  a release whose tag has moved on; it goes after an hour
 *
 * The files that these documents name are in lib/image/assets.h. What a function gives is in the
 * caller's arena. */
#pragma once

#include "protocol/images/kernel.h"
#include "protocol/images/template.h"

/* ENOPKG, with REASON_NOT_SET_UP, before berth setup has run. */
int catalog_kernel(int node_dir, struct arena *arena, struct guest_kernel *ret, struct error *err);
/* Replaces the kernel's document. Its assets must be stored already. */
int catalog_set_kernel(int node_dir, const struct guest_kernel *kernel, struct error *err);

/* Sets the format, digest and size of a template whose assets are stored. Unless the template has
 * aliases, it gets those of the one that it replaces. Unless it has a time, it gets the present, or
 * that one's time if their digests are equal, so that the boot snapshots stay in use. */
int catalog_complete_template(int node_dir, const char *project, struct template *template,
                              struct arena *arena, struct error *err);
/* Completes the template, and publishes it in place of any other with its name and tag. */
int catalog_add_template(int node_dir, const char *project, struct template *template,
                         struct arena *arena, struct error *err);
/* Removes one tag, or all if tag is NULL. */
int catalog_remove_template(int node_dir, const char *project, const char *name, const char *tag,
                            struct error *err);
/* Removes the releases that have had no tag for long enough. */
void catalog_expire(int node_dir);

/* The project's templates, by name and tag. */
int catalog_templates(int node_dir, const char *project, struct arena *arena,
                      struct template_list *ret, struct error *err);

/* reference is NAME, NAME:TAG or NAME@sha256:PREFIX, and NAME may be an alias. A miss is ENOENT
 * with REASON_TEMPLATE_NOT_FOUND or REASON_TEMPLATE_RELEASE_NOT_FOUND. */
int catalog_find_template(int node_dir, const char *project, const char *reference,
                          struct arena *arena, struct template *ret, struct error *err);
