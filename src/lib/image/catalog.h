/* What berth setup leaves in the node's folder, and the node reads.
 *
 *   assets/DIGEST                    immutable files, mode 0444, named by their SHA-256
 *   kernel.json                      {format, release, kernel, boot_modules, modules}
 *   templates/PROJECT/NAME/TAG.json  {format, name, tag, aliases, digest, image, under?,
 *                                     size_bytes, created_at_ms, env, user, workdir, start?,
 *                                     resources?, source?, layers?, under_layers?}
 *   templates/PROJECT/NAME/@HASH.json  a release whose tag has moved on; it goes after an hour
 *
 * kernel, boot_modules, modules, image and under are assets; image lies over under. A template's
 * digest is "sha256:" and the hash of its images and settings. Its aliases are an array, and its
 * env is {NAME: VALUE}. Without a workdir, commands start in their user's home. start is {argv,
 * ready?, timeout_ms}, and resources has defaults for vcpus, memory_mib and disk_mib. An imported
 * image lists the digests of its layers, of which the first under_layers are in under. */
#pragma once

#include "lib/base/digest.h"
#include "protocol/codec/json.h"
#include "protocol/images/kernel.h"
#include "protocol/images/template.h"

/* Both make the asset durable, and leave one that is already there as it is. The second turns
 * path itself into the asset, so nothing may write to it afterwards. */
int asset_store(int node_dir, struct bytes content, char ret[DIGEST_SIZE], struct error *err);
int asset_store_file(int node_dir, int dir, const char *path, char ret[DIGEST_SIZE],
                     struct error *err);
bool asset_exists(int node_dir, const char *digest);

/* These publish a document whose assets are stored, in place of any earlier one. They add format,
 * and to a template also digest, size_bytes and created_at_ms. */
int catalog_set_kernel(int node_dir, json_t *kernel, struct error *err);
int catalog_add_template(int node_dir, const char *project, json_t *template, struct error *err);

/* The first half of catalog_add_template, for a template that must be tried before it is added. One
 * that differs in nothing from what it replaces keeps that one's time, and so its bases. */
int catalog_complete_template(int node_dir, const char *project, json_t *template,
                              struct error *err);
/* One tag, or all if that is NULL. */
int catalog_remove_template(int node_dir, const char *project, const char *name, const char *tag,
                            struct error *err);
/* Removes the releases that have had no tag for long enough. */
void catalog_expire(int node_dir);

/* Refuses a template whose image or under is no asset's name. */
int catalog_check_images(const json_t *template, struct error *err);

/* Its {image, under?}. */
static inline json_t *template_images(const json_t *template)
{
    return json_pack("{sO* sO*}", "image", json_object_get(template, "image"), "under",
                     json_object_get(template, "under"));
}

/* ENOPKG, with the reason "not_set_up", before berth setup has run. */
int catalog_kernel(int node_dir, json_t **ret, struct error *err);

/* An array, by name and tag. */
int catalog_templates(int node_dir, const char *project, json_t **ret, struct error *err);

/* reference is NAME, NAME:TAG or NAME@sha256:PREFIX, and NAME may be an alias. A miss is ENOENT
 * with the reason "template_not_found" or "template_release_not_found". */
int catalog_find_template(int node_dir, const char *project, const char *reference, json_t **ret,
                          struct error *err);

/* Stores the initramfs made of the kernel's boot_modules and this berth's agent as an asset. */
int catalog_make_initramfs(int node_dir, const json_t *kernel, char ret[DIGEST_SIZE],
                           struct error *err);

/* An empty, sparse ext4 disk that takes little room and is quick to copy. owner is the user and
 * the group of its top folder. */
int disk_format(int dir, const char *name, int64_t size_mib, int owner, struct error *err);
