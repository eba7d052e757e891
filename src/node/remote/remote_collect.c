/* bucket.collect and bucket.list_unnamed. node/bucket/parcel.h says why a collection is safe beside
 * uploads, and beside itself. */
#include "lib/base/log.h"
#include "lib/base/uuid.h"
#include "node/calls.h"
#include "node/remote/asset_sync.h"
#include "node/remote/mirror.h"

#define RETIREMENT_MS (3600 * 1000)

struct collection {
    const struct node *node;
    struct visit visit;
    int64_t older_than_ms;
    json_t *listed; /* a set of keys and of snapshots' names */
    json_t *gone;   /* the only whole copies that may go; NULL for all that are unlisted */
    json_t *spared; /* the keys of those that stay for that reason alone */
    int64_t freed;
};

/* Adds the copies that may go to {KEY: COPY}. */
typedef int garbage_finder(struct collection *collection, json_t *garbage, struct error *err);

static bool is_safe(const json_t *copy)
{
    return parcel_is_whole(copy) && !parcel_is_doomed(copy);
}

/* Of a name that is needed, the newest safe copy stays, or else every whole one. Any other whole
 * copy stays until it is among the gone. */
static int add_unneeded(struct collection *collection, const char *prefix, const json_t *needed,
                        const json_t *gone, json_t *garbage, struct error *err)
{
    auto_json json_t *copies = NULL, *best = json_object();
    const char *key;
    json_t *copy;

    if (parcel_survey(&collection->visit, prefix, &copies, err) < 0)
        return error_pass(err);
    json_object_foreach (copies, key, copy) {
        const char *name = json_get_text(copy, "name", "");

        if (is_safe(copy) && strcmp(key, json_get_text(best, name, "")) > 0)
            json_object_set_new(best, name, json_string(key));
    }
    json_object_foreach (copies, key, copy) {
        const char *name = json_get_text(copy, "name", "");
        bool is_last = parcel_is_whole(copy) && text_equal(json_get_text(best, name, key), key);

        if (json_object_get(needed, key) || (is_last && json_object_get(needed, name)) ||
            json_get_integer(copy, "age_ms", 0) < collection->older_than_ms)
            continue;
        if (gone && parcel_is_whole(copy) && !json_object_get(needed, name) &&
            !json_object_get(gone, key))
            json_object_set(collection->spared, key, json_true());
        else
            json_object_set(garbage, key, copy);
    }
    return 0;
}

static int find_unlisted(struct collection *collection, json_t *garbage, struct error *err)
{
    if (add_unneeded(collection, SANDBOXES_FOLDER "/", collection->listed, collection->gone,
                     garbage, err) < 0)
        return error_pass(err);
    return add_unneeded(collection, SNAPSHOTS_FOLDER "/", collection->listed, collection->gone,
                        garbage, err);
}

static int add_pins_under(const struct visit *visit, const char *prefix, json_t *pinned,
                          struct error *err)
{
    auto_json json_t *copies = NULL;

    if (parcel_survey(visit, prefix, &copies, err) < 0)
        return error_pass(err);
    return parcel_add_pins(visit, copies, pinned, err);
}

static int find_unpinned(struct collection *collection, json_t *garbage, struct error *err)
{
    auto_json json_t *pinned = json_object();
    const char *path;
    json_t *entry;

    /* What cannot be read may need anything. */
    if (add_pins_under(&collection->visit, SANDBOXES_FOLDER "/", pinned, err) < 0 ||
        add_pins_under(&collection->visit, SNAPSHOTS_FOLDER "/", pinned, err) < 0 ||
        mirror_refresh(collection->node, 0, false, err) < 0 || mirror_check("", err) < 0)
        return error_wrap(err, "no image was collected");

    auto_json json_t *entries = mirror_entries();
    json_object_foreach (entries, path, entry) {
        auto_json json_t *pins = entry_pins(entry);

        for (size_t i = 0; i < json_array_size(pins); i++)
            json_object_set(pinned, json_string_value(json_array_get(pins, i)), json_true());
    }
    if (add_unneeded(collection, "assets/", pinned, NULL, garbage, err) < 0)
        return error_pass(err);
    return add_unneeded(collection, "engines/", pinned, NULL, garbage, err);
}

static int sweep(struct collection *collection, garbage_finder *find, struct error *err)
{
    auto_json json_t *marked = json_object(), *confirmed = json_object();
    const char *key;
    json_t *copy;

    if (find(collection, marked, err) < 0)
        return error_pass(err);
    json_object_foreach (marked, key, copy) {
        if (parcel_doom(&collection->visit, copy, err) < 0)
            return error_pass(err);
    }
    if (json_object_size(marked) && find(collection, confirmed, err) < 0)
        return error_pass(err);
    json_object_foreach (confirmed, key, copy) {
        int64_t freed =
            json_object_get(marked, key) ? parcel_remove(&collection->visit, copy, err) : 0;

        if (freed < 0)
            return error_pass(err);
        collection->freed += freed;
    }
    return 0;
}

static int expire_releases(struct collection *collection, struct error *err)
{
    auto_json json_t *objects = NULL;
    json_t *object;
    size_t i;

    if (bucket_list(&collection->visit, CATALOG_PREFIX, &objects, err) < 0)
        return error_pass(err);
    json_array_foreach (objects, i, object) {
        const char *key = json_get_text(object, "key", "");

        if (entry_kind_of(key + strlen(CATALOG_PREFIX)) == ENTRY_RETIRED &&
            json_get_integer(object, "age_ms", 0) > RETIREMENT_MS &&
            bucket_delete(&collection->visit, key, err) < 0)
            return error_pass(err);
    }
    return 0;
}

/* A list that is missing or misspelt must not be taken for an empty one. */
static bool read_lists(const json_t *request, json_t *listed)
{
    const json_t *keys = json_object_get(request, "keys");
    const json_t *snapshots = json_object_get(request, "snapshots");
    struct uuid id;

    for (size_t i = 0; i < json_array_size(keys); i++) {
        const char *key = json_string_value(json_array_get(keys, i));

        if (!key || !parcel_is_key(key))
            return false;
        json_object_set(listed, key, json_true());
    }
    for (size_t i = 0; i < json_array_size(snapshots); i++) {
        if (!uuid_parse(json_string_value(json_array_get(snapshots, i)), &id))
            return false;

        auto_free char *name = text_format(SNAPSHOTS_FOLDER "/%s", id.text);
        json_object_set(listed, name, json_true());
    }
    return json_is_array(keys) && json_is_array(snapshots);
}

static int collect(void *node, struct call *call, struct error *err)
{
    auto_json json_t *listed = json_object(), *spared = json_object();
    struct collection collection = {
        node, .older_than_ms = json_get_integer(call->request, "older_than_ms", -1),
        .listed = listed, .gone = json_object_get(call->request, "gone"), .spared = spared};

    if (remote_visit(node, call, &collection.visit, err) < 0)
        return error_pass(err);
    if (collection.older_than_ms < 0 || !read_lists(call->request, listed))
        return error_say(err, EINVAL,
                         "the call needs older_than_ms, and lists of keys and of snapshots");
    /* Some credentials may not list uploads, and the rest does not depend on this. */
    if (parcel_abort_uploads(&collection.visit, collection.older_than_ms, err) < 0)
        log_warning("unfinished uploads stay in the bucket: %s", err->text);
    if (expire_releases(&collection, err) < 0 || sweep(&collection, find_unlisted, err) < 0 ||
        sweep(&collection, find_unpinned, err) < 0)
        return error_pass(err);
    call->result =
        json_pack("{sI sO}", "freed_bytes", (json_int_t)collection.freed, "spared", spared);
    return 0;
}

static int list_unnamed(void *node, struct call *call, struct error *err)
{
    static const char *const folders[] = {SANDBOXES_FOLDER "/", SNAPSHOTS_FOLDER "/"};
    auto_json json_t *listed = json_object(), *sizes = json_object();
    struct visit visit;
    const char *key;
    json_t *copy;

    if (remote_visit(node, call, &visit, err) < 0)
        return error_pass(err);
    if (!read_lists(call->request, listed))
        return error_say(err, EINVAL, "the call needs lists of keys and of snapshots");
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        auto_json json_t *copies = NULL;

        if (parcel_survey(&visit, folders[i], &copies, err) < 0)
            return error_pass(err);
        json_object_foreach (copies, key, copy) {
            if (parcel_is_whole(copy) && !json_object_get(listed, key) &&
                !json_object_get(listed, json_get_text(copy, "name", "")))
                json_object_set_new(sizes, key,
                                    json_integer(parcel_object_size(copy, PARCEL_DATA)));
        }
    }
    call->result = json_pack("{sO}", "parcels", sizes);
    return 0;
}

const struct call_handler remote_collect_calls[] = {
    {CALL_BUCKET_COLLECT, collect},
    {CALL_BUCKET_LIST_UNNAMED, list_unnamed},
    {0},
};
