#include "node/remote/remote_catalog.h"

#include "lib/authority/authority.h"
#include "lib/image/catalog.h"
#include "node/remote/asset_sync.h"
#include "node/remote/mirror.h"
#include "node/remote/publish.h"
#include "node/sandbox/vault.h"

int remote_find_template(const struct node *node, const char *project, const char *reference,
                         int max_age_ms, struct arena *arena, struct template *ret,
                         struct error *err)
{
    struct error ignored;

    if (node->bucket)
        (void)mirror_refresh(node, max_age_ms, true, &ignored);
    int result = catalog_find_template(node->catalog, project, reference, arena, ret, err);
    if (result != -ENOENT || !node->bucket)
        return result;

    if (mirror_refresh(node, 0, false, err) < 0)
        return error_pass(err);
    result = catalog_find_template(node->catalog, project, reference, arena, ret, err);
    auto_free char *folder = text_format(TEMPLATES_FOLDER "/%s/%.*s/", project,
                                         (int)strcspn(reference, ":@"), reference);
    return result == -ENOENT && mirror_check(folder, err) < 0 ? error_pass(err) : result;
}

int remote_list_templates(const struct node *node, const char *project, struct arena *arena,
                          struct template_list *ret, struct error *err)
{
    struct error ignored;

    if (node->bucket)
        (void)mirror_refresh(node, 0, true, &ignored);
    return catalog_templates(node->catalog, project, arena, ret, err);
}

/* Each of the kernel and the template may be NULL. */
static int fetch_assets(const struct node *node, const struct guest_kernel *kernel,
                        const struct template *template, struct error *err)
{
    struct bucket_session session = {node->bucket};
    auto_arena struct arena arena = {0};
    struct digest_list assets = {0};

    if (kernel)
        guest_kernel_assets(kernel, &arena, &assets);
    template_assets(template, &arena, &assets);
    asset_sync_note_use(template ? template->digest : NULL, assets);
    return asset_sync_fetch(node, &session, entry_pins_of_assets(assets, &arena), err);
}

int remote_complete_template(const struct node *node, const char *project,
                             struct template *template, struct arena *arena, struct error *err)
{
    /* The template may lie over another one's image, which this node may lack. */
    if (node->bucket &&
        (mirror_refresh(node, 0, false, err) < 0 || fetch_assets(node, NULL, template, err) < 0))
        return error_pass(err);
    return catalog_complete_template(node->catalog, project, template, arena, err);
}

int remote_add_template(const struct node *node, const char *project, struct template *template,
                        struct arena *arena, struct error *err)
{
    struct bucket_session session = {node->bucket};

    if (!node->bucket)
        return catalog_add_template(node->dir, project, template, arena, err);

    struct catalog_entry entry = {arena_format(arena, TEMPLATES_FOLDER "/%s/%s/%s.json", project,
                                               template->name, template->tag),
                                  .template = *template};
    asset_sync_note_use(template->digest, catalog_entry_assets(&entry, arena));
    if (publish_entry(node, &session, &entry, BUCKET_REPLACE, err) < 0)
        return error_pass(err);
    return mirror_refresh(node, 0, false, err);
}

int remote_remove_template(const struct node *node, const char *project, const char *name,
                           const char *tag, struct error *err)
{
    struct bucket_session session = {node->bucket};
    auto_arena struct arena arena = {0};
    struct bucket_listing objects = {0};
    bool was_there = false;

    if (!node->bucket)
        return catalog_remove_template(node->dir, project, name, tag, err);

    const char *folder =
        arena_format(&arena, CATALOG_PREFIX TEMPLATES_FOLDER "/%s/%s/", project, name);
    const char *only = tag ? arena_format(&arena, "%s%s.json", folder, tag) : NULL;
    if (catalog_check_name("project", project, err) < 0 ||
        catalog_check_name("name", name, err) < 0 ||
        (tag && catalog_check_name("tag", tag, err) < 0) ||
        bucket_list_objects(&session, folder, &arena, &objects, err) < 0)
        return error_pass(err);
    FOR_EACH (object, objects) {
        if (entry_kind_of(object->key + strlen(CATALOG_PREFIX)) == ENTRY_UNKNOWN ||
            (only && !text_equal(object->key, only)))
            continue;
        if (bucket_delete(&session, object->key, err) < 0)
            return error_pass(err);
        was_there = true;
    }
    if (mirror_refresh(node, 0, false, err) < 0)
        return error_pass(err);
    return was_there
               ? 0
               : error_refuse(err, ENOENT, REASON_TEMPLATE_NOT_FOUND, "there is no template %s%s%s",
                              name, tag ? ":" : "", tag ? tag : "");
}

/* Afterwards the mirror lacks the path only if the bucket does. */
static int look_for(const struct node *node, const char *path, struct error *err)
{
    if (file_exists(node->catalog, path))
        return 0;
    return mirror_refresh(node, 0, false, err) < 0 ? error_pass(err) : mirror_check(path, err);
}

int remote_kernel(const struct node *node, const struct template *template, struct arena *arena,
                  struct guest_kernel *ret, struct error *err)
{
    if (!node->bucket)
        return catalog_kernel(node->dir, arena, ret, err);
    if (look_for(node, KERNEL_ENTRY, err) < 0 || catalog_kernel(node->catalog, arena, ret, err) < 0)
        return error_pass(err);
    return fetch_assets(node, ret, template, err);
}

static char *authority_entry(struct digest file)
{
    return text_format(AUTHORITIES_FOLDER "/%s.json", file.hex);
}

/* The first node to offer an authority wins. If this home has one from before it had a bucket, it
 * offers that one, since its sandboxes trust it. */
static int offer_authority(const struct node *node, const char *path, struct digest file,
                           struct error *err)
{
    auto_arena struct arena arena = {0};
    const char *own = arena_format(&arena, AUTHORITIES_FOLDER "/%s", file.hex);
    struct catalog_entry entry = {path};
    struct bucket_session session = {node->bucket};

    if (document_read(node->dir, own, &arena, authority_target(&entry.authority), err) < 0 &&
        (err->code != ENOENT || authority_new(&arena, &entry.authority, err) < 0))
        return error_pass(err);
    if (publish_entry(node, &session, &entry, BUCKET_CREATE, err) < 0 && err->code != EEXIST)
        return error_pass(err);
    return look_for(node, path, err);
}

static int mirrored_authority(const struct node *node, struct digest file, struct arena *arena,
                              struct authority *ret, struct error *err)
{
    auto_free char *path = authority_entry(file);

    if (look_for(node, path, err) < 0 ||
        (!file_exists(node->catalog, path) && offer_authority(node, path, file, err) < 0))
        return error_pass(err);
    return document_read(node->catalog, path, arena, authority_target(ret), err);
}

int remote_authority(const struct node *node, const char *project, struct arena *arena,
                     struct public_authority *ret, struct error *err)
{
    auto_arena struct arena own = {0};
    struct digest file = vault_authority_file(project);
    struct authority whole = {0};

    if ((node->bucket ? mirrored_authority(node, file, &own, &whole, err)
                      : vault_authority(node, project, &own, &whole, err)) < 0)
        return error_pass(err);
    *ret = (struct public_authority){file, arena_text(arena, whole.certificate),
                                     arena_text(arena, whole.hash)};
    return 0;
}

int remote_forget_authority(const struct node *node, const char *project, struct error *err)
{
    struct bucket_session session = {node->bucket};

    if (vault_forget_authority(node, project, err) < 0)
        return error_pass(err);
    if (!node->bucket)
        return 0;

    auto_free char *path = authority_entry(vault_authority_file(project));
    auto_free char *key = text_format(CATALOG_PREFIX "%s", path);
    return bucket_delete(&session, key, err) < 0 ? error_pass(err)
                                                 : mirror_refresh(node, 0, false, err);
}

const char *remote_authority_path(const struct node *node, const struct public_authority *authority,
                                  struct arena *arena)
{
    if (node->bucket) {
        auto_free char *path = authority_entry(authority->file);
        auto_arena struct arena own = {0};
        struct authority mirrored = {0};
        struct error ignored;

        /* A guest from before the node had a bucket may trust the home's own authority instead. */
        if (document_read(node->catalog, path, &own, authority_target(&mirrored), &ignored) >= 0 &&
            text_equal(mirrored.certificate, authority->certificate))
            return arena_format(arena, "../../" MIRROR_FOLDER "/%s", path);
    }
    return arena_format(arena, "../../" AUTHORITIES_FOLDER "/%s", authority->file.hex);
}

void remote_add_cached(const struct node *node, struct hash_map *set)
{
    if (!node->bucket)
        return;

    /* The warm pool and helper VMs may need the default template at any time. */
    auto_arena struct arena arena = {0};
    struct mirror_summaries summaries = mirror_summarize(&arena);
    FOR_EACH (summary, summaries) {
        if (text_equal(summary->path, DEFAULT_TEMPLATE_ENTRY))
            asset_sync_note_use(summary->digest, summary->assets);
    }
    asset_sync_add_used(set);
}
