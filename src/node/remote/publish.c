#include "node/remote/publish.h"

#include "lib/base/log.h"
#include "lib/image/catalog.h"
#include "node/calls.h"
#include "node/remote/asset_sync.h"
#include "node/remote/bucket_mark.h"
#include "node/remote/mirror.h"
#include "node/sandbox/vault.h"
#include "protocol/reasons.h"

/* A create that was accepted a moment ago names the earlier release by its digest. */
static int retire_earlier(const struct node *node, const struct visit *visit, const char *path,
                          const json_t *template, struct error *err)
{
    auto_json json_t *earlier = NULL;

    if (mirror_get(node, visit, path, &earlier, err) < 0)
        return err->code == ENOENT || err->code == EBADMSG ? 0 : error_pass(err);

    const char *digest = json_get_text(earlier, "digest", "");
    auto_free char *key =
        text_format(CATALOG_PREFIX "%.*s/@%s.json", (int)(strrchr(path, '/') - path), path, digest);
    return text_equal(digest, json_get_text(template, "digest", NULL))
               ? 0
               : bucket_put_json(visit, key, earlier, err);
}

int publish_entry(const struct node *node, const struct visit *visit, const char *path,
                  const json_t *document, bool replaces, struct error *err)
{
    auto_free char *key = text_format(CATALOG_PREFIX "%s", path);
    auto_json json_t *pins = entry_pins(document), *sealed = NULL;
    enum entry_kind kind = entry_kind_of(path);

    if (kind == ENTRY_AUTHORITY && mirror_seal_authority(node, path, document, &sealed, err) < 0)
        return error_pass(err);
    if (asset_sync_store(node, visit, pins, err) < 0 ||
        (replaces && kind == ENTRY_TEMPLATE &&
         retire_earlier(node, visit, path, document, err) < 0) ||
        (replaces ? bucket_put_json : bucket_put_new_json)(visit, key, sealed ? sealed : document,
                                                           err) < 0)
        return error_pass(err);

    /* Only now does a collection see that they are needed, so this look is the one that counts. */
    struct visit to_the_end = {visit->bucket};
    return asset_sync_store(node, &to_the_end, pins, err);
}

int publish_first(const struct node *node, struct error *err)
{
    static const char *const paths[] = {KERNEL_ENTRY, BASE_ENTRY};
    struct visit visit = {node->bucket};

    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        auto_json json_t *own = NULL, *theirs = NULL;

        if (!file_exists(node->dir, paths[i]) ||
            mirror_get(node, &visit, paths[i], &theirs, err) >= 0 || err->code == EBADMSG)
            continue;
        if (err->code != ENOENT || json_read_file(node->dir, paths[i], ENTRY_FORMAT, &own, err) < 0)
            return error_pass(err);
        log_info("giving the bucket this home's %s", paths[i]);
        if (publish_entry(node, &visit, paths[i], own, false, err) < 0 && err->code != EEXIST)
            return error_pass(err);
    }
    return 0;
}

static int publish_anew(const struct node *node, const char *path, struct error *err)
{
    struct visit visit = {node->bucket};
    auto_json json_t *own = NULL;

    if (json_read_file(node->dir, path, ENTRY_FORMAT, &own, err) < 0)
        return error_pass(err);
    return publish_entry(node, &visit, path, own, true, err);
}

/* Adds the documents at and under path to {PATH IN THE CATALOG: DOCUMENT}. */
static int gather(const struct node *node, const char *path, json_t *own, struct error *err)
{
    bool is_authority = text_starts_with(path, AUTHORITIES_FOLDER "/");
    auto_free char *place = text_format("%s%s", path, is_authority ? ".json" : "");
    auto_dir DIR *listing = folder_list(node->dir, path);
    enum entry_kind kind = entry_kind_of(place);
    json_t *document = NULL;

    for (const char *name; (name = folder_next(listing));) {
        auto_free char *inner = text_format("%s/%s", path, name);

        if (gather(node, inner, own, err) < 0)
            return error_pass(err);
    }
    if (listing || kind == ENTRY_UNKNOWN || kind == ENTRY_RETIRED)
        return 0;
    if (json_read_file(node->dir, path, ENTRY_FORMAT, &document, err) < 0)
        return err->code == ENOENT ? 0 : error_pass(err);
    return json_object_set_new(own, place, document);
}

/* 1 if the bucket has the same, 0 if it has nothing there. */
static int compare(const struct node *node, const struct visit *visit, const char *path,
                   const json_t *own, struct error *err)
{
    bool is_template = entry_kind_of(path) == ENTRY_TEMPLATE;
    auto_json json_t *theirs = NULL;

    if (mirror_get(node, visit, path, &theirs, err) < 0)
        return err->code == ENOENT ? 0 : error_pass(err);
    if (is_template ? json_equal(json_object_get(own, "digest"), json_object_get(theirs, "digest"))
                    : json_equal(own, theirs))
        return 1;
    return error_refuse(err, EEXIST, REASON_CONFLICT,
                        "the bucket's " CATALOG_PREFIX "%s differs from this home's; remove one of "
                        "them, or publish to an empty bucket or prefix",
                        path);
}

/* Gives the paths of what the bucket lacked. After a conflict nothing is published. */
static int publish_home(const struct node *node, const struct visit *visit, json_t **ret,
                        struct error *err)
{
    auto_json json_t *own = json_object(), *lacking = json_array();
    const char *path;
    json_t *document;

    if (!vault_has_one_key(node))
        return error_refuse(err, EEXIST, REASON_CONFLICT,
                            "this home's secrets are sealed with node/" VAULT_KEY_FILE
                            ", which is not secret-key; begin the bucket with a copy of that file");
    if (gather(node, KERNEL_ENTRY, own, err) < 0 ||
        gather(node, AUTHORITIES_FOLDER, own, err) < 0 || gather(node, "templates", own, err) < 0)
        return error_pass(err);
    json_object_foreach (own, path, document) {
        int is_there = compare(node, visit, path, document, err);

        if (is_there < 0)
            return error_pass(err);
        if (!is_there)
            json_array_append_new(lacking, json_string(path));
    }
    for (size_t i = 0; i < json_array_size(lacking); i++) {
        path = json_string_value(json_array_get(lacking, i));
        document = json_object_get(own, path);
        if (publish_entry(node, visit, path, document, false, err) < 0 &&
            (err->code != EEXIST || compare(node, visit, path, document, err) < 0))
            return error_pass(err);
    }
    *ret = take_pointer(lacking);
    return 0;
}

int publish_alone(const struct node *node, enum publishing what, struct error *err)
{
    auto_json json_t *mark = NULL, *published = NULL;
    struct visit visit;

    if (remote_visit(node, NULL, &visit, err) < 0 || bucket_mark_join(node, &visit, &mark, err) < 0)
        return error_pass(err);
    if (what == PUBLISH_ALL)
        return publish_home(node, &visit, &published, err);
    if ((what != PUBLISH_FIRST && publish_anew(node, KERNEL_ENTRY, err) < 0) ||
        (what == PUBLISH_REBUILT && publish_anew(node, BASE_ENTRY, err) < 0))
        return error_pass(err);
    return publish_first(node, err);
}

static int publish(void *node, struct call *call, struct error *err)
{
    auto_json json_t *published = NULL;
    struct visit visit;

    if (remote_visit(node, call, &visit, err) < 0 ||
        publish_home(node, &visit, &published, err) < 0 || mirror_refresh(node, 0, false, err) < 0)
        return error_pass(err);
    call->result = json_pack("{sO}", "published", published);
    return 0;
}

const struct call_handler publish_calls[] = {
    {CALL_NODE_PUBLISH, publish},
    {0},
};
