#include "control/storage.h"

#include "control/internal.h"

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

int control_storage(struct control *control, const struct caller *caller, json_t **ret,
                    struct error *err)
{
    auto_json json_t *request = json_pack("{s:s}", "project", caller->project);
    auto_json json_t *storage = NULL;
    auto_json json_t *shown = json_array();
    json_t *item;
    size_t i;

    if (node_client_slow_call(control, "node.storage", request, &storage, err) < 0)
        return error_pass(err);
    json_array_foreach (json_object_get(storage, "items"), i, item) {
        int visible = label_item(control->store, caller, item, err);
        if (visible < 0)
            return visible;
        if (visible)
            json_array_append(shown, item);
    }
    json_object_set(storage, "items", shown);
    *ret = take_pointer(storage);
    return 0;
}

/* A power cut can undo a removal. A snapshot that the database does not know at all is left alone,
 * since the database may be an older one. */
static int remove_revenants(struct control *control, struct error *err)
{
    auto_json json_t *list = NULL;
    json_t *id;
    size_t i;

    if (node_client_slow_call(control, "snapshot.list", NULL, &list, err) < 0)
        return error_pass(err);
    json_array_foreach (json_object_get(list, "snapshots"), i, id) {
        auto_json json_t *request = json_pack("{s:O}", "snapshot", id);
        int gone = store_are_files_gone(control->store, json_string_value(id), err);

        if (gone < 0 ||
            (gone && node_client_slow_call(control, "snapshot.delete", request, NULL, err) < 0))
            return error_pass(err);
    }
    return 0;
}

int control_collect(struct control *control, json_t **ret, struct error *err)
{
    if (snapshots_tidy(control, err) < 0 || remove_revenants(control, err) < 0)
        return error_pass(err);
    return node_client_slow_call(control, "node.collect", NULL, ret, err);
}
