#include "server/control/resources/storage.h"

#include "protocol/images/cache_calls.h"
#include "server/control/cluster/copies.h"
#include "server/control/nodes/node_client.h"
#include "server/control/operations/snapshot_work.h"
#include "server/store/snapshots.h"
#include "server/store/volumes.h"

/* 1 if the caller may see the item, which then has its name. */
static int name_item(struct store *store, const struct caller *caller, struct stored_item *item,
                     struct arena *arena, struct error *err)
{
    const char *kind = item->usage.kind, *id = item->usage.id;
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

    item->name = arena_text(arena, sandbox.name    ? sandbox.name
                                   : snapshot.name ? snapshot.name
                                                   : volume.name);
    return found;
}

static int add_node(struct store *store, const struct caller *caller, const struct uuid *node,
                    const struct node_storage *storage, struct arena *arena,
                    struct storage_summary *summary, struct error *err)
{
    if (summary->filesystem.type) {
        summary->filesystem.total_bytes += storage->filesystem.total_bytes;
        summary->filesystem.free_bytes += storage->filesystem.free_bytes;
    } else {
        summary->filesystem = storage->filesystem;
    }
    FOR_EACH (usage, storage->items) {
        struct stored_item item = {*usage, .node = *node};
        int visible = name_item(store, caller, &item, arena, err);

        if (visible < 0)
            return visible;
        if (visible)
            LIST_ADD(arena, &summary->items, item);
    }
    return 0;
}

int control_storage(struct control *control, const struct caller *caller, struct arena *arena,
                    struct storage_summary *ret, struct error *err)
{
    struct node_storage_request request = {caller->project};
    struct uuid_list nodes = node_links_list(control, arena);

    *ret = (struct storage_summary){0};
    FOR_EACH (node, nodes) {
        struct node_storage storage = {0};
        int answered =
            node_client_call_if_up(control, node->text, rpc_node_storage(&request, arena, &storage),
                                   SLOW_CALL_TIMEOUT_MS, err);

        if (answered < 0 ||
            (answered && add_node(control->store, caller, node, &storage, arena, ret, err) < 0))
            return error_pass(err);
    }
    if (!ret->filesystem.type)
        return error_refuse(err, EAGAIN, REASON_NODE_UNAVAILABLE, "no node answers; try again");
    return 0;
}

/* A node may have been away when a snapshot was deleted. A snapshot that the database does not know
 * at all is left alone, since the database may be an older one. */
static int remove_deleted_snapshots(struct control *control, const char *node, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct snapshot_ids present = {0};

    if (node_client_call_if_up(control, node, rpc_snapshot_list(NULL, &arena, &present),
                               SLOW_CALL_TIMEOUT_MS, err) < 0)
        return error_pass(err);
    FOR_EACH (id, present.snapshots) {
        struct snapshot_ref snapshot = {*id};
        int gone = store_are_files_gone(control->store, id->text, err);

        if (gone < 0 ||
            (gone && node_client_call(control, node, rpc_snapshot_delete(&snapshot, NULL, NULL),
                                      SLOW_CALL_TIMEOUT_MS, err) < 0))
            return error_pass(err);
    }
    return 0;
}

/* Makes the call to each node, and adds up the member of its reply that freed points to. */
static int free_everywhere(struct control *control, struct rpc rpc, const int64_t *freed,
                           int64_t *total, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct uuid_list nodes = node_links_list(control, &arena);

    FOR_EACH (node, nodes) {
        int answered = node_client_call_if_up(control, node->text, rpc, SLOW_CALL_TIMEOUT_MS, err);

        if (answered < 0)
            return answered;
        *total += answered ? *freed : 0;
    }
    return 0;
}

int control_collect(struct control *control, int64_t *ret_freed_bytes, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct node_collect_reply reply = {0};
    struct rpc collect = rpc_node_collect(NULL, NULL, &reply);

    *ret_freed_bytes = 0;
    if (snapshot_work_retire(control, err) < 0)
        return error_pass(err);

    struct uuid_list nodes = node_links_list(control, &arena);
    FOR_EACH (node, nodes) {
        if (remove_deleted_snapshots(control, node->text, err) < 0)
            return error_pass(err);
    }
    /* The nodes collect even after a fault of the bucket, or their disks would fill up. */
    if (control->cluster && copies_collect(control, ret_freed_bytes, err) < 0) {
        (void)node_client_call_all(control, collect, &(struct error){0});
        return error_pass(err);
    }
    return free_everywhere(control, collect, &reply.freed_bytes, ret_freed_bytes, err);
}

int control_clear_cache(struct control *control, int64_t *ret_freed_bytes, struct error *err)
{
    struct cache_cleared reply = {0};

    *ret_freed_bytes = 0;
    return free_everywhere(control, rpc_cache_clear(NULL, NULL, &reply), &reply.freed_bytes,
                           ret_freed_bytes, err);
}
