#include "server/control/resources/storage.h"

#include "protocol/reasons.h"
#include "server/control/internal.h"

/* 1 if the caller may see the item, which then has its name. */
static int label_item(struct store *store, const struct caller *caller, json_t *item,
                      struct error *err)
{
    const char *kind = json_get_text(item, "kind", ""), *id = json_get_text(item, "id", "");
    auto_sandbox_record struct sandbox_record sandbox = {0};
    auto_snapshot_record struct snapshot_record snapshot = {0};
    auto_volume_record struct volume_record volume = {0};
    int found = 1;

    if (text_equal(kind, "sandbox"))
        found = store_get_sandbox(store, caller->project, id, &sandbox, err);
    else if (text_equal(kind, "volume"))
        found = store_get_volume(store, caller->project, id, &volume, err);
    else if (text_equal(kind, "snapshot") &&
             (found = store_get_snapshot(store, id, &snapshot, NULL, err)) > 0)
        found = text_equal(snapshot.project, caller->project);

    const char *name = sandbox.name ? sandbox.name : snapshot.name ? snapshot.name : volume.name;
    if (name)
        json_object_set_new(item, "name", json_string(name));
    return found;
}

static int64_t sum_of(json_t *results, const char *member, const char *key)
{
    int64_t total = 0;
    const char *node;
    json_t *result;

    json_object_foreach (results, node, result)
        total += json_get_integer(member ? json_object_get(result, member) : result, key, 0);
    return total;
}

int control_storage(struct control *control, const struct caller *caller, json_t **ret,
                    struct error *err)
{
    auto_json json_t *request = json_pack("{s:s}", "project", caller->project);
    auto_json json_t *results = NULL;
    auto_json json_t *shown = json_array();
    json_t *storage, *item;
    const char *node;
    size_t i;

    if (node_client_call_all(control, "node.storage", request, SLOW_CALL_TIMEOUT_MS, &results,
                             err) < 0)
        return error_pass(err);
    json_object_foreach (results, node, storage) {
        json_array_foreach (json_object_get(storage, "items"), i, item) {
            int visible = label_item(control->store, caller, item, err);
            if (visible < 0)
                return visible;
            if (*node)
                json_object_set_new(item, "node_id", json_string(node));
            if (visible)
                json_array_append(shown, item);
        }
    }
    storage = json_object_iter_value(json_object_iter(results));
    if (!storage)
        return error_refuse(err, EAGAIN, REASON_NODE_UNAVAILABLE, "no node answers; try again");
    json_object_update_new(json_object_get(storage, "filesystem"),
                           json_pack("{sI sI}", "total_bytes",
                                     (json_int_t)sum_of(results, "filesystem", "total_bytes"),
                                     "free_bytes",
                                     (json_int_t)sum_of(results, "filesystem", "free_bytes")));
    json_object_set(storage, "items", shown);
    *ret = json_incref(storage);
    return 0;
}

/* A node may have been away when a snapshot was deleted. One that the database does not know at all
 * is left alone, since the database may be an older one. */
static int remove_deleted_snapshots(struct control *control, struct error *err)
{
    auto_json json_t *lists = NULL;
    const char *node;
    json_t *list, *id;
    size_t i;

    if (node_client_call_all(control, "snapshot.list", NULL, SLOW_CALL_TIMEOUT_MS, &lists, err) < 0)
        return error_pass(err);
    json_object_foreach (lists, node, list) {
        json_array_foreach (json_object_get(list, "snapshots"), i, id) {
            auto_json json_t *request = json_pack("{ss sO}", "node", node, "snapshot", id);
            int gone = store_are_files_gone(control->store, json_string_value(id), err);

            if (gone < 0 ||
                (gone && node_client_slow_call(control, "snapshot.delete", request, NULL, err) < 0))
                return error_pass(err);
        }
    }
    return 0;
}

static int free_everywhere(struct control *control, const char *call, const json_t *already,
                           json_t **ret, struct error *err)
{
    auto_json json_t *results = NULL;

    if (node_client_call_all(control, call, NULL, SLOW_CALL_TIMEOUT_MS, &results, err) < 0)
        return error_pass(err);
    *ret = json_pack("{sI}", "freed_bytes",
                     (json_int_t)(sum_of(results, NULL, "freed_bytes") +
                                  json_get_integer(already, "freed_bytes", 0)));
    return 0;
}

int control_collect(struct control *control, json_t **ret, struct error *err)
{
    auto_json json_t *of_bucket = NULL;

    if (snapshots_tidy(control, err) < 0 || remove_deleted_snapshots(control, err) < 0)
        return error_pass(err);
    /* A fault of the bucket must not let the nodes' disks fill up. */
    if (control->node_connector && copies_collect(control, &of_bucket, err) < 0) {
        (void)node_client_call_all(control, "node.collect", NULL, SLOW_CALL_TIMEOUT_MS, NULL,
                                   &(struct error){0});
        return error_pass(err);
    }
    return free_everywhere(control, "node.collect", of_bucket, ret, err);
}

int control_clear_cache(struct control *control, json_t **ret, struct error *err)
{
    return free_everywhere(control, "cache.clear", NULL, ret, err);
}
