/* bucket.collect and bucket.list_unnamed. node/bucket/bundle.h says why a collection is safe while
 * uploads or other collections run. */
#include "lib/base/log.h"
#include "node/bucket/bundle.h"
#include "node/folders.h"
#include "node/handlers.h"
#include "node/remote/mirror.h"
#include "node/remote/session.h"
#include "protocol/node/remote_calls.h"

#define RETIREMENT_MS (3600 * 1000)

struct collection {
    const struct node *node;
    struct bucket_session session;
    int64_t older_than_ms;
    const struct hash_map *named; /* the keys and the snapshots' names that control listed */
    const struct hash_map *gone;  /* the only whole copies that may go; NULL for all unnamed ones */
    struct hash_map *spared;      /* the keys that stay only because they are not among the gone */
    int64_t freed;
};

/* The copies that may go. */
struct garbage {
    struct hash_map copies; /* from a key to its struct bundle_copy */
    struct arena arena;
};

static void garbage_free(struct garbage *garbage)
{
    hash_map_free(&garbage->copies);
    arena_free(&garbage->arena);
}

typedef int garbage_finder(struct collection *collection, struct garbage *garbage,
                           struct error *err);

/* Maps each name to the key of its newest copy that is whole and not doomed. */
static void find_lasting(struct bundle_copy_list copies, struct hash_map *newest)
{
    FOR_EACH (copy, copies) {
        const char *rival = hash_map_get(newest, copy->name);

        if (bundle_is_whole(copy) && !bundle_is_doomed(copy) &&
            (!rival || strcmp(copy->key, rival) > 0))
            (void)hash_map_set(newest, copy->name, (void *)copy->key);
    }
}

/* If a name is needed, its newest lasting copy stays, or else all its whole copies. A whole copy of
 * any other name stays until it is among the gone. */
static int add_unneeded(struct collection *collection, const char *prefix,
                        const struct hash_map *needed, const struct hash_map *gone,
                        struct garbage *garbage, struct error *err)
{
    auto_hash_map struct hash_map newest = {0};
    struct bundle_copy_list copies = {0};

    if (bundle_survey(&collection->session, prefix, &garbage->arena, &copies, err) < 0)
        return error_pass(err);
    find_lasting(copies, &newest);
    FOR_EACH (copy, copies) {
        const char *lasting = hash_map_get(&newest, copy->name);
        bool is_best = bundle_is_whole(copy) && (!lasting || text_equal(lasting, copy->key));
        bool is_name_needed = hash_map_has(needed, copy->name);

        if (hash_map_has(needed, copy->key) || (is_best && is_name_needed) ||
            copy->age_ms < collection->older_than_ms)
            continue;
        if (gone && bundle_is_whole(copy) && !is_name_needed && !hash_map_has(gone, copy->key))
            (void)hash_map_set(collection->spared, copy->key, NULL);
        else
            (void)hash_map_set(&garbage->copies, copy->key, copy);
    }
    return 0;
}

static int find_unnamed(struct collection *collection, struct garbage *garbage, struct error *err)
{
    if (add_unneeded(collection, SANDBOXES_FOLDER "/", collection->named, collection->gone, garbage,
                     err) < 0)
        return error_pass(err);
    return add_unneeded(collection, SNAPSHOTS_FOLDER "/", collection->named, collection->gone,
                        garbage, err);
}

static int add_pins_under(const struct bucket_session *session, const char *prefix,
                          struct hash_map *pinned, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct bundle_copy_list copies = {0};

    if (bundle_survey(session, prefix, &arena, &copies, err) < 0)
        return error_pass(err);
    return bundle_add_pins(session, copies, pinned, err);
}

static int find_unpinned(struct collection *collection, struct garbage *garbage, struct error *err)
{
    auto_hash_map struct hash_map pinned = {0};
    auto_arena struct arena arena = {0};

    /* An object that cannot be read may need any asset. */
    if (add_pins_under(&collection->session, SANDBOXES_FOLDER "/", &pinned, err) < 0 ||
        add_pins_under(&collection->session, SNAPSHOTS_FOLDER "/", &pinned, err) < 0 ||
        mirror_refresh(collection->node, 0, false, err) < 0 || mirror_check("", err) < 0)
        return error_wrap(err, "no image was collected");

    struct mirror_summaries summaries = mirror_summarize(&arena);
    FOR_EACH (summary, summaries) {
        struct text_list pins = entry_pins_of_assets(summary->assets, &arena);

        FOR_EACH (pin, pins)
            (void)hash_map_set(&pinned, *pin, NULL);
    }
    if (add_unneeded(collection, ASSETS_FOLDER "/", &pinned, NULL, garbage, err) < 0)
        return error_pass(err);
    return add_unneeded(collection, VMM_BUILDS_FOLDER "/", &pinned, NULL, garbage, err);
}

/* Dooms what is garbage, and then removes those copies that a second search finds again. */
static int sweep(struct collection *collection, garbage_finder *find, struct error *err)
{
    __attribute__((cleanup(garbage_free))) struct garbage doomed = {0}, confirmed = {0};

    if (find(collection, &doomed, err) < 0)
        return error_pass(err);
    HASH_MAP_FOR_EACH (copy, &doomed.copies) {
        if (bundle_doom(&collection->session, copy->value, err) < 0)
            return error_pass(err);
    }
    if (doomed.copies.count && find(collection, &confirmed, err) < 0)
        return error_pass(err);
    HASH_MAP_FOR_EACH (copy, &confirmed.copies) {
        if (!hash_map_has(&doomed.copies, copy->key))
            continue;

        int64_t freed = bundle_remove(&collection->session, copy->value, err);
        if (freed < 0)
            return error_pass(err);
        collection->freed += freed;
    }
    return 0;
}

static int expire_releases(struct collection *collection, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct bucket_listing objects = {0};

    if (bucket_list_objects(&collection->session, CATALOG_PREFIX, &arena, &objects, err) < 0)
        return error_pass(err);
    FOR_EACH (object, objects) {
        if (entry_kind_of(object->key + strlen(CATALOG_PREFIX)) == ENTRY_RETIRED &&
            integer_or(object->age_ms, 0) > RETIREMENT_MS &&
            bucket_delete(&collection->session, object->key, err) < 0)
            return error_pass(err);
    }
    return 0;
}

/* False if a key is misspelt, since the copy that it meant would be taken for garbage. */
static bool add_named(const struct named_bundles *named, struct hash_map *set)
{
    FOR_EACH (key, named->keys) {
        if (!bundle_is_key(*key))
            return false;
        (void)hash_map_set(set, *key, NULL);
    }
    FOR_EACH (snapshot, named->snapshots) {
        auto_free char *name = snapshot_path_of(snapshot);

        (void)hash_map_set(set, name, NULL);
    }
    return true;
}

static int collect(void *node, struct call *call, struct error *err)
{
    auto_hash_map struct hash_map named = {0}, gone = {0}, spared = {0};
    struct collection collection = {node, .named = &named, .spared = &spared};
    struct bucket_collect_request request = {0};

    if (remote_session_of(node, call, &collection.session, err) < 0)
        return error_pass(err);
    if (call_decode(call, bucket_collect_request_target(&request), err) < 0 ||
        !add_named(&request.named, &named))
        return error_say(err, EINVAL,
                         "the call needs older_than_ms, and lists of keys and of snapshots");
    collection.older_than_ms = request.older_than_ms;
    if (request.gone) {
        FOR_EACH (key, request.gone->keys)
            (void)hash_map_set(&gone, *key, NULL);
        collection.gone = &gone;
    }

    /* Some credentials may not list uploads, and the rest does not depend on this. */
    if (bundle_abort_uploads(&collection.session, collection.older_than_ms, err) < 0)
        log_warning("unfinished uploads stay in the bucket: %s", err->text);
    if (expire_releases(&collection, err) < 0 || sweep(&collection, find_unnamed, err) < 0 ||
        sweep(&collection, find_unpinned, err) < 0)
        return error_pass(err);

    struct bucket_collect_reply reply = {collection.freed};
    HASH_MAP_FOR_EACH (copy, &spared)
        text_list_add(&call->arena, &reply.spared.keys, copy->key);
    call_set_result(call, bucket_collect_reply_message(&reply));
    return 0;
}

static int list_unnamed(void *node, struct call *call, struct error *err)
{
    static const char *const folders[] = {SANDBOXES_FOLDER "/", SNAPSHOTS_FOLDER "/"};
    auto_hash_map struct hash_map named = {0};
    struct named_bundles request = {0};
    struct unnamed_bundles reply = {0};
    struct bucket_session session;

    if (remote_session_of(node, call, &session, err) < 0)
        return error_pass(err);
    if (call_decode(call, named_bundles_target(&request), err) < 0 || !add_named(&request, &named))
        return error_say(err, EINVAL, "the call needs lists of keys and of snapshots");
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        struct bundle_copy_list copies = {0};

        if (bundle_survey(&session, folders[i], &call->arena, &copies, err) < 0)
            return error_pass(err);
        FOR_EACH (copy, copies) {
            if (bundle_is_whole(copy) && !hash_map_has(&named, copy->key) &&
                !hash_map_has(&named, copy->name))
                LIST_ADD(&call->arena, &reply.bundles,
                         {copy->key, bundle_object_size(copy, BUNDLE_DATA)});
        }
    }
    call_set_result(call, unnamed_bundles_message(&reply));
    return 0;
}

const struct call_handler remote_collect_calls[] = {
    {CALL_BUCKET_COLLECT, collect},
    {CALL_BUCKET_LIST_UNNAMED, list_unnamed},
    {0},
};
