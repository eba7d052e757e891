/* Templates, the kernel and authorities: read from the mirror, and changed in the bucket. */
#include "lib/authority/authority.h"
#include "lib/image/catalog.h"
#include "node/remote/asset_sync.h"
#include "node/remote/mirror.h"
#include "node/remote/publish.h"
#include "node/remote/remote.h"
#include "node/sandbox/vault.h"
#include "protocol/reasons.h"

int remote_find_template(const struct node *node, const char *project, const char *reference,
                         int max_age_ms, json_t **ret, struct error *err)
{
    struct error ignored;

    if (node->bucket)
        (void)mirror_refresh(node, max_age_ms, true, &ignored);
    int result = catalog_find_template(node->catalog, project, reference, ret, err);
    if (result != -ENOENT || !node->bucket)
        return result;

    if (mirror_refresh(node, 0, false, err) < 0)
        return error_pass(err);
    result = catalog_find_template(node->catalog, project, reference, ret, err);
    auto_free char *folder =
        text_format("templates/%s/%.*s/", project, (int)strcspn(reference, ":@"), reference);
    return result == -ENOENT && mirror_check(folder, err) < 0 ? error_pass(err) : result;
}

int remote_list_templates(const struct node *node, const char *project, json_t **ret,
                          struct error *err)
{
    struct error ignored;

    if (node->bucket)
        (void)mirror_refresh(node, 0, true, &ignored);
    return catalog_templates(node->catalog, project, ret, err);
}

static int fetch_assets(const struct node *node, const json_t *entry, struct error *err)
{
    struct visit visit = {node->bucket};
    auto_json json_t *pins = entry_pins(entry);

    asset_sync_note_use(entry);
    return asset_sync_fetch(node, &visit, pins, err);
}

int remote_complete_template(const struct node *node, const char *project, json_t *template,
                             struct error *err)
{
    /* It may lie over another template's image. */
    if (node->bucket &&
        (mirror_refresh(node, 0, false, err) < 0 || fetch_assets(node, template, err) < 0))
        return error_pass(err);
    return catalog_complete_template(node->catalog, project, template, err);
}

int remote_add_template(const struct node *node, const char *project, json_t *template,
                        struct error *err)
{
    struct visit visit = {node->bucket};

    if (!node->bucket)
        return catalog_add_template(node->dir, project, template, err);

    auto_free char *path =
        text_format("templates/%s/%s/%s.json", project, json_get_text(template, "name", ""),
                    json_get_text(template, "tag", ""));
    asset_sync_note_use(template);
    if (publish_entry(node, &visit, path, template, true, err) < 0)
        return error_pass(err);
    return mirror_refresh(node, 0, false, err);
}

int remote_remove_template(const struct node *node, const char *project, const char *name,
                           const char *tag, struct error *err)
{
    struct visit visit = {node->bucket};
    auto_json json_t *objects = NULL;
    bool was_there = false;

    if (!node->bucket)
        return catalog_remove_template(node->dir, project, name, tag, err);

    auto_free char *folder = text_format(CATALOG_PREFIX "templates/%s/%s/", project, name);
    auto_free char *only = tag ? text_format("%s%s.json", folder, tag) : NULL;
    if (catalog_check_name("project", project, err) < 0 ||
        catalog_check_name("name", name, err) < 0 ||
        (tag && catalog_check_name("tag", tag, err) < 0) ||
        bucket_list(&visit, folder, &objects, err) < 0)
        return error_pass(err);
    for (size_t i = 0; i < json_array_size(objects); i++) {
        const char *key = json_get_text(json_array_get(objects, i), "key", "");

        if (entry_kind_of(key + strlen(CATALOG_PREFIX)) == ENTRY_UNKNOWN ||
            (only && !text_equal(key, only)))
            continue;
        if (bucket_delete(&visit, key, err) < 0)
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

int remote_kernel(const struct node *node, const json_t *template, json_t **ret, struct error *err)
{
    auto_json json_t *kernel = NULL;

    if (!node->bucket)
        return catalog_kernel(node->dir, ret, err);
    if (look_for(node, KERNEL_ENTRY, err) < 0 || catalog_kernel(node->catalog, &kernel, err) < 0 ||
        fetch_assets(node, kernel, err) < 0 || fetch_assets(node, template, err) < 0)
        return error_pass(err);
    *ret = take_pointer(kernel);
    return 0;
}

static char *authority_entry(const char *project, char ret_file[DIGEST_SIZE])
{
    digest_of(bytes_of_text(project), ret_file);
    return text_format(AUTHORITIES_FOLDER "/%s.json", ret_file);
}

/* The first node to offer one wins. This home's own comes first, as its sandboxes trust that. */
static int offer_authority(const struct node *node, const char *path, const char *file,
                           struct error *err)
{
    auto_free char *own = text_format(AUTHORITIES_FOLDER "/%s", file);
    struct visit visit = {node->bucket};
    auto_json json_t *authority = NULL;

    if (json_read_file(node->dir, own, AUTHORITY_FORMAT, &authority, err) < 0 &&
        (err->code != ENOENT || authority_new(&authority, err) < 0))
        return error_pass(err);
    if (publish_entry(node, &visit, path, authority, false, err) < 0 && err->code != EEXIST)
        return error_pass(err);
    return look_for(node, path, err);
}

int remote_authority(const struct node *node, const char *project, json_t **ret, struct error *err)
{
    auto_json json_t *authority = NULL;
    char file[DIGEST_SIZE];

    if (!node->bucket)
        return vault_authority(node, project, ret, err);

    auto_free char *path = authority_entry(project, file);
    if (look_for(node, path, err) < 0 ||
        (!file_exists(node->catalog, path) && offer_authority(node, path, file, err) < 0) ||
        json_read_file(node->catalog, path, AUTHORITY_FORMAT, &authority, err) < 0)
        return error_pass(err);
    *ret = vault_public_part(file, authority);
    return 0;
}

int remote_forget_authority(const struct node *node, const char *project, struct error *err)
{
    struct visit visit = {node->bucket};
    char file[DIGEST_SIZE];

    if (vault_forget_authority(node, project, err) < 0)
        return error_pass(err);
    if (!node->bucket)
        return 0;

    auto_free char *path = authority_entry(project, file);
    auto_free char *key = text_format(CATALOG_PREFIX "%s", path);
    return bucket_delete(&visit, key, err) < 0 ? error_pass(err)
                                               : mirror_refresh(node, 0, false, err);
}

char *remote_authority_path(const struct node *node, const json_t *authority)
{
    const char *file = json_get_text(authority, "file", "");

    if (node->bucket) {
        auto_free char *path = text_format(AUTHORITIES_FOLDER "/%s.json", file);
        auto_json json_t *shared = NULL;
        struct error ignored;

        /* A guest from before the node had a bucket may trust the home's own. */
        if (json_read_file(node->catalog, path, AUTHORITY_FORMAT, &shared, &ignored) >= 0 &&
            json_equal(json_object_get(shared, "certificate"),
                       json_object_get(authority, "certificate")))
            return text_format("../../" MIRROR_FOLDER "/%s", path);
    }
    return text_format("../../" AUTHORITIES_FOLDER "/%s", file);
}

void remote_add_cached(const struct node *node, json_t *set)
{
    if (!node->bucket)
        return;

    /* The pool and helpers need it at any time. */
    auto_json json_t *entries = mirror_entries();
    asset_sync_note_use(json_object_get(entries, BASE_ENTRY));
    asset_sync_add_used(set);
}
