/* Finding and deleting orphans. */
#include "server/control/resources/orphans.h"

#include "server/control/cluster/copies.h"
#include "server/control/operations/routing.h"
#include "server/store/snapshots.h"

const char *orphan_kind_name(enum orphan_kind kind)
{
    static const char *const names[] = {"sandbox", "snapshot", "volume", "state"};

    return names[kind];
}

struct search {
    struct store *store;
    struct arena *arena;
    struct hash_map found;     /* from an id to its struct orphan */
    struct hash_map continued; /* the keys from which a sandbox on some node has gone on */
};

static void search_free(struct search *search)
{
    hash_map_free(&search->found);
    hash_map_free(&search->continued);
}

#define auto_search __attribute__((cleanup(search_free)))

/* A snapshot may be on several nodes and in several bundles, and is still one orphan. */
static struct orphan *add_orphan(struct search *search, enum orphan_kind kind, const char *id,
                                 const char *node)
{
    struct orphan *orphan = hash_map_get(&search->found, id);

    if (!orphan) {
        orphan = ARENA_NEW(search->arena, struct orphan);
        *orphan = (struct orphan){id_of_text(id), kind, uuid_time_ms(id)};
        (void)hash_map_set(&search->found, id, orphan);
    }
    if (node)
        orphan->node = id_of_text(node);
    return orphan;
}

static int has_snapshot(struct store *store, const char *id, struct error *err)
{
    auto_snapshot_record struct snapshot_record snapshot = {0};

    return store_get_snapshot(store, id, &snapshot, NULL, err);
}

/* 1 if the database has the bundle as the sandbox's copy, or as one that may go. */
static int names_state(struct store *store, const char *sandbox, const char *key, struct error *err)
{
    struct bucket_copy copy;

    if (store_get_copy(store, sandbox, &copy, err) < 0)
        return error_pass(err);
    return text_equal(copy.key, key) ? 1 : store_is_copy_obsolete(store, sandbox, key, err);
}

static int add_owner(struct search *search, const struct uuid *id, struct orphan *orphan,
                     struct error *err)
{
    auto_sandbox_record struct sandbox_record sandbox = {0};
    struct sandbox_status status = {0};
    int found = store_get_sandbox_status(search->store, id->text, &status, err);

    orphan->sandbox = *id;
    if (found <= 0 ||
        (found = store_get_sandbox(search->store, status.project, id->text, &sandbox, err)) <= 0)
        return found;
    orphan->project = arena_text(search->arena, sandbox.project);
    orphan->name = arena_text(search->arena, sandbox.name);
    return 0;
}

/* A bundle in the bucket has a size and no node. One that is yet to be uploaded has only a node.
 */
static int check_bundle(struct search *search, const char *key, const char *node,
                        struct optional_integer size, struct error *err)
{
    bool is_snapshot = text_starts_with(key, "snapshots/");
    struct uuid owner;

    if (!copies_owner_of(key, &owner) || hash_map_has(&search->continued, key))
        return 0;

    int is_named = is_snapshot ? has_snapshot(search->store, owner.text, err)
                               : names_state(search->store, owner.text, key, err);
    if (is_named != 0)
        return is_named;

    struct orphan *orphan = is_snapshot
                                ? add_orphan(search, ORPHAN_SNAPSHOT, owner.text, node)
                                : add_orphan(search, ORPHAN_STATE, strrchr(key, '/') + 1, node);
    text_list_add(search->arena, &orphan->keys, key);
    if (size.is_set)
        orphan->size_bytes = size;
    return is_snapshot ? 0 : add_owner(search, &owner, orphan, err);
}

static int check_sandbox(struct search *search, const char *node,
                         const struct inventory_sandbox *sandbox, struct error *err)
{
    struct sandbox_status status = {0};
    int found = store_get_sandbox_status(search->store, sandbox->id.text, &status, err);

    if (found < 0)
        return found;
    if (!found || (text_equal(status.node.text, node) && status.location != LOCATION_BUCKET))
        (void)hash_map_set(&search->continued, sandbox->key, NULL);
    if (found)
        return 0;

    struct orphan *orphan = add_orphan(search, ORPHAN_SANDBOX, sandbox->id.text, node);
    orphan->sandbox = sandbox->id;
    if (copies_owner_of(sandbox->key, &(struct uuid){0}))
        text_list_add(search->arena, &orphan->keys, sandbox->key);
    return 0;
}

static int check_ids(struct search *search, const char *node, enum orphan_kind kind,
                     struct uuid_list ids, struct error *err)
{
    FOR_EACH (id, ids) {
        int found = (kind == ORPHAN_SNAPSHOT ? has_snapshot : store_has_volume)(search->store,
                                                                                id->text, err);

        if (found < 0)
            return found;
        if (!found)
            (void)add_orphan(search, kind, id->text, node);
    }
    return 0;
}

static int check_node(struct search *search, const char *node,
                      const struct node_inventory *inventory, struct error *err)
{
    FOR_EACH (sandbox, inventory->sandboxes) {
        if (check_sandbox(search, node, sandbox, err) < 0)
            return error_pass(err);
    }
    if (check_ids(search, node, ORPHAN_SNAPSHOT, inventory->snapshots, err) < 0 ||
        check_ids(search, node, ORPHAN_VOLUME, inventory->volumes, err) < 0)
        return error_pass(err);
    FOR_EACH (key, inventory->orphans) {
        if (check_bundle(search, *key, node, (struct optional_integer){0}, err) < 0)
            return error_pass(err);
    }
    return 0;
}

/* The bucket is asked before the nodes, and the database last. So an upload that has just ended is
 * known to its node or to the database by the time that it is judged. */
static int search_all(struct control *control, struct search *search, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct named_bundles named = {0};
    struct unnamed_bundles unnamed = {0};

    if (!control->cluster)
        return 0;
    if (store_list_copies(control->store, &arena, &named, err) < 0 ||
        call_for_project(control, "", rpc_bucket_list_unnamed(&named, &arena, &unnamed),
                         SLOW_CALL_TIMEOUT_MS, err) < 0)
        return error_pass(err);

    struct uuid_list nodes = node_links_list(control, &arena);
    struct node_inventory *inventories = arena_alloc(&arena, nodes.count * sizeof(*inventories));
    for (size_t i = 0; i < nodes.count; i++) {
        if (node_client_call_if_up(control, nodes.items[i].text,
                                   rpc_node_inventory(NULL, &arena, &inventories[i]),
                                   SLOW_CALL_TIMEOUT_MS, err) < 0)
            return error_pass(err);
    }
    for (size_t i = 0; i < nodes.count; i++) {
        if (check_node(search, nodes.items[i].text, &inventories[i], err) < 0)
            return error_pass(err);
    }
    FOR_EACH (bundle, unnamed.bundles) {
        if (check_bundle(search, bundle->key, NULL, some_integer(bundle->bytes), err) < 0)
            return error_pass(err);
    }
    return 0;
}

static int newest_first(const void *a, const void *b)
{
    return strcmp(((const struct orphan *)b)->id.text, ((const struct orphan *)a)->id.text);
}

int control_list_orphans(struct control *control, struct arena *arena, struct orphan_list *ret,
                         struct error *err)
{
    auto_search struct search search = {control->store, arena};

    if (search_all(control, &search, err) < 0)
        return error_pass(err);
    *ret = (struct orphan_list){0};
    HASH_MAP_FOR_EACH (entry, &search.found) {
        const struct orphan *found = entry->value;
        const struct orphan *sandbox = hash_map_get(&search.found, found->sandbox.text);

        LIST_ADD(arena, ret, *found)->has_orphaned_sandbox = sandbox && sandbox != found;
    }
    if (ret->count)
        qsort(ret->items, ret->count, sizeof(*ret->items), newest_first);
    return 0;
}

int control_find_orphan(struct control *control, const char *id, struct arena *arena,
                        struct orphan *ret, struct error *err)
{
    struct orphan_list orphans = {0};

    if (control_list_orphans(control, arena, &orphans, err) < 0)
        return error_pass(err);
    FOR_EACH (orphan, orphans) {
        if (text_equal(orphan->id.text, id)) {
            *ret = *orphan;
            return 0;
        }
    }
    return error_refuse(err, ENOENT, REASON_ORPHAN_NOT_FOUND,
                        "there is no orphan %s; take an id from `berth orphan ls`", id);
}

static int delete_from_nodes(struct control *control, const struct orphan *orphan,
                             struct error *err)
{
    struct lifecycle_request sandbox = {orphan->id};
    struct snapshot_ref snapshot = {orphan->id};
    struct volume_ref volume = {orphan->id};

    return node_client_call_all(
        control,
        orphan->kind == ORPHAN_SANDBOX    ? rpc_sandbox_delete(&sandbox, NULL, NULL)
        : orphan->kind == ORPHAN_SNAPSHOT ? rpc_snapshot_delete(&snapshot, NULL, NULL)
                                          : rpc_volume_delete(&volume, NULL, NULL),
        err);
}

int control_delete_orphan(struct control *control, const char *id, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct orphan orphan = {0};

    if (control_find_orphan(control, id, &arena, &orphan, err) < 0)
        return error_pass(err);
    FOR_EACH (key, orphan.keys) {
        struct orphan_ref bundle = {*key};
        struct rpc rpc = rpc_orphan_delete(&bundle, NULL, NULL);

        if ((*orphan.node.text
                 ? node_client_call(control, orphan.node.text, rpc, SLOW_CALL_TIMEOUT_MS, err)
                 : call_for_project(control, "", rpc, SLOW_CALL_TIMEOUT_MS, err)) < 0)
            return error_pass(err);
    }
    return *orphan.node.text && orphan.kind != ORPHAN_STATE
               ? delete_from_nodes(control, &orphan, err)
               : 0;
}
