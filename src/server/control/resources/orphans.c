/* Finding and deleting orphans. */
#include "server/control/resources/orphans.h"

#include "protocol/reasons.h"
#include "server/control/internal.h"

struct search {
    struct store *store;
    json_t *found;     /* {ID: ORPHAN} */
    json_t *continued; /* the keys from which a sandbox on some node has gone on */
};

/* A snapshot may be on several nodes and in several parcels. */
static json_t *add_orphan(struct search *search, const char *kind, const char *id, const char *node)
{
    if (!json_object_get(search->found, id))
        json_object_set_new(search->found, id,
                            json_pack("{ss ss sI s[]}", "id", id, "kind", kind, "created_at_ms",
                                      (json_int_t)uuid_time_ms(id), "keys"));

    json_t *orphan = json_object_get(search->found, id);
    if (node)
        json_object_set_new(orphan, "node", json_string(node));
    return orphan;
}

static int has_snapshot(struct store *store, const char *id, struct error *err)
{
    auto_snapshot_record struct snapshot_record snapshot = {0};

    return store_get_snapshot(store, id, &snapshot, NULL, err);
}

/* 1 if the database has the parcel as the sandbox's copy, or as one that may go. */
static int names_state(struct store *store, const char *sandbox, const char *key, struct error *err)
{
    struct bucket_copy copy;

    if (store_get_copy(store, sandbox, &copy, err) < 0)
        return error_pass(err);
    return text_equal(copy.key, key) ? 1 : store_is_copy_obsolete(store, sandbox, key, err);
}

static int add_owner(struct store *store, const char *id, json_t *orphan, struct error *err)
{
    auto_sandbox_record struct sandbox_record sandbox = {0};
    struct sandbox_status status = {0};
    int found = store_get_sandbox_status(store, id, &status, err);

    json_object_set_new(orphan, "sandbox", json_string(id));
    if (found <= 0 || (found = store_get_sandbox(store, status.project, id, &sandbox, err)) <= 0)
        return found;
    return json_object_update_new(
        orphan, json_pack("{ss ss*}", "project", sandbox.project, "name", sandbox.name));
}

/* node is NULL for a parcel that is in the bucket, and size for one that is not there yet. */
static int check_archive(struct search *search, const char *key, const char *node, json_t *size,
                         struct error *err)
{
    bool is_snapshot = text_starts_with(key, "snapshots/");
    struct uuid owner;

    if (!copies_owner_of(key, &owner) || json_object_get(search->continued, key))
        return 0;

    int is_named = is_snapshot ? has_snapshot(search->store, owner.text, err)
                               : names_state(search->store, owner.text, key, err);
    if (is_named != 0)
        return is_named;

    json_t *orphan = is_snapshot ? add_orphan(search, "snapshot", owner.text, node)
                                 : add_orphan(search, "state", strrchr(key, '/') + 1, node);
    json_array_append_new(json_object_get(orphan, "keys"), json_string(key));
    if (size)
        json_object_set(orphan, "size_bytes", size);
    return is_snapshot ? 0 : add_owner(search->store, owner.text, orphan, err);
}

static int check_sandboxes(struct search *search, const char *node, json_t *sandboxes,
                           struct error *err)
{
    struct sandbox_status status = {0};
    struct uuid id, owner;
    const char *name;
    json_t *value;

    json_object_foreach (sandboxes, name, value) {
        const char *key = json_is_string(value) ? json_string_value(value) : "";
        int found = uuid_parse(name, &id)
                        ? store_get_sandbox_status(search->store, id.text, &status, err)
                        : 1;

        if (found < 0)
            return found;
        if (!found || (text_equal(status.node.text, node) && status.location != LOCATION_BUCKET))
            json_object_set(search->continued, key, json_true());
        if (found)
            continue;

        json_t *orphan = add_orphan(search, "sandbox", id.text, node);
        json_object_set_new(orphan, "sandbox", json_string(id.text));
        if (copies_owner_of(key, &owner))
            json_array_append(json_object_get(orphan, "keys"), value);
    }
    return 0;
}

typedef int row_finder(struct store *store, const char *id, struct error *err);

static int check_ids(struct search *search, const char *node, const char *kind, const json_t *ids,
                     row_finder *has_row, struct error *err)
{
    struct uuid id;

    for (size_t i = 0; i < json_array_size(ids); i++) {
        int found = uuid_parse(json_string_value(json_array_get(ids, i)), &id)
                        ? has_row(search->store, id.text, err)
                        : 1;

        if (found < 0)
            return found;
        if (!found)
            add_orphan(search, kind, id.text, node);
    }
    return 0;
}

static int check_node(struct search *search, const char *node, const json_t *inventory,
                      struct error *err)
{
    const json_t *keys = json_object_get(inventory, "orphans");

    if (check_sandboxes(search, node, json_object_get(inventory, "sandboxes"), err) < 0 ||
        check_ids(search, node, "snapshot", json_object_get(inventory, "snapshots"), has_snapshot,
                  err) < 0 ||
        check_ids(search, node, "volume", json_object_get(inventory, "volumes"), store_has_volume,
                  err) < 0)
        return error_pass(err);
    for (size_t i = 0; i < json_array_size(keys); i++) {
        const char *key = json_string_value(json_array_get(keys, i));

        if (key && check_archive(search, key, node, NULL, err) < 0)
            return error_pass(err);
    }
    return 0;
}

/* The bucket is asked before the nodes, and the database last. So an upload that has just ended is
 * known to its node or to the database by the time that it is judged. */
static int search_all(struct control *control, json_t **ret, struct error *err)
{
    auto_json json_t *found = json_object(), *continued = json_object();
    auto_json json_t *lists = NULL, *bucket = NULL, *inventories = NULL;
    struct search search = {control->store, found, continued};
    const char *key;
    json_t *value;

    if (control->node_connector &&
        (store_list_copies(control->store, &lists, err) < 0 ||
         node_client_slow_call(control, "bucket.list_unnamed", lists, &bucket, err) < 0 ||
         node_client_call_all(control, "node.inventory", NULL, SLOW_CALL_TIMEOUT_MS, &inventories,
                              err) < 0))
        return error_pass(err);
    json_object_foreach (inventories, key, value) {
        if (check_node(&search, key, value, err) < 0)
            return error_pass(err);
    }
    json_object_foreach (json_object_get(bucket, "parcels"), key, value) {
        if (check_archive(&search, key, NULL, value, err) < 0)
            return error_pass(err);
    }
    *ret = take_pointer(found);
    return 0;
}

static int newest_first(const void *a, const void *b)
{
    return strcmp(*(const char *const *)b, *(const char *const *)a);
}

int control_list_orphans(struct control *control, json_t **ret, struct error *err)
{
    auto_json json_t *found = NULL;
    size_t count = 0;
    json_t *orphan;
    const char *id;

    if (search_all(control, &found, err) < 0)
        return error_pass(err);

    auto_free const char **ids =
        (const char **)alloc_resize(NULL, json_object_size(found) + 1, sizeof(*ids));
    json_object_foreach (found, id, orphan)
        ids[count++] = id;
    qsort((void *)ids, count, sizeof(*ids), newest_first);
    *ret = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append(*ret, json_object_get(found, ids[i]));
    return 0;
}

int control_find_orphan(struct control *control, const char *id, json_t **ret, struct error *err)
{
    auto_json json_t *found = NULL;

    if (search_all(control, &found, err) < 0)
        return error_pass(err);

    json_t *orphan = json_object_get(found, id);
    if (!orphan)
        return error_refuse(err, ENOENT, REASON_ORPHAN_NOT_FOUND,
                            "there is no orphan %s; take an id from `berth orphan ls`", id);

    const json_t *folder = json_object_get(found, json_get_text(orphan, "sandbox", ""));
    if (folder && folder != orphan)
        json_object_set_new(orphan, "is_on_a_node_too", json_true());
    *ret = json_incref(orphan);
    return 0;
}

int control_delete_orphan(struct control *control, const char *id, struct error *err)
{
    auto_json json_t *orphan = NULL;
    json_t *key;
    size_t i;

    if (control_find_orphan(control, id, &orphan, err) < 0)
        return error_pass(err);

    const char *kind = json_get_text(orphan, "kind", "");
    json_t *node = json_object_get(orphan, "node");
    json_array_foreach (json_object_get(orphan, "keys"), i, key) {
        auto_json json_t *request = json_pack("{sO* sO}", "node", node, "key", key);

        if (node_client_slow_call(control, "orphan.delete", request, NULL, err) < 0)
            return error_pass(err);
    }
    if (!node || text_equal(kind, "state"))
        return 0;

    auto_free char *call = text_format("%s.delete", kind);
    auto_json json_t *request = json_pack("{ss}", kind, id);
    return node_client_call_all(control, call, request, SLOW_CALL_TIMEOUT_MS, NULL, err);
}
