#include "server/control/cluster/copies.h"

#include <poll.h>

#include "lib/base/log.h"
#include "server/control/cluster/cluster.h"
#include "server/control/cluster/placement.h"
#include "server/control/nodes/node_client.h"
#include "server/store/snapshots.h"

#define CONCURRENT_COPIES 8
#define RETRY_DELAY_MS 2000
#define COMPLAINT_INTERVAL_MS 60000
/* Far longer than it takes from the end of an upload to its row. */
#define GARBAGE_AGE_MS ((int64_t)2 * 3600 * 1000)

struct upload {
    struct control *control;
    struct uncopied item;
    /* The node's reply is one of these two. */
    struct sandbox_store_reply sandbox;
    struct snapshot_store_reply snapshot;
};

int copies_replace(struct store *store, const char *sandbox, const struct bucket_copy *copy,
                   struct error *err)
{
    struct bucket_copy earlier;

    if (store_get_copy(store, sandbox, &earlier, err) < 0 ||
        (!text_equal(earlier.key, copy->key) &&
         store_add_replaced_copy(store, sandbox, earlier.key, err) < 0))
        return error_pass(err);
    return store_put_copy(store, sandbox, copy, err);
}

/* An upload that comes too late is replaced by the sandbox's next, which names it as previous. If
 * the node has lost the sandbox meanwhile, the upload stays as an orphan. */
static int write_sandbox_copy(struct store *store, void *context, struct error *err)
{
    const struct upload *upload = context;
    const struct sandbox_store_reply *stored = &upload->sandbox;
    const char *id = upload->item.id.text;
    struct bucket_copy copy = {.at_ms = clock_wall_ms()};
    struct sandbox_status status = {0};

    if (store_get_sandbox_status(store, id, &status, err) < 0)
        return error_pass(err);
    if (status.observed == SANDBOX_DELETED || !text_equal(status.node.text, upload->item.node.text))
        return 0;
    if (store_add_replaced_copy(store, id, stored->previous, err) < 0)
        return error_pass(err);
    if (status.busy || status.location != LOCATION_NODE || status.holds_vm ||
        status.revision != stored->revision)
        return 0;
    text_set(copy.host_class, sizeof(copy.host_class),
             stored->host_class ? stored->host_class : "");
    if (!text_set(copy.key, sizeof(copy.key), stored->key) || !*copy.key)
        return error_say(err, EPROTO, "the node gave no usable key");
    status.location = LOCATION_BOTH;
    return copies_replace(store, id, &copy, err) < 0
               ? error_pass(err)
               : store_put_sandbox_status(store, &status, err);
}

static int write_snapshot_copy(struct store *store, void *context, struct error *err)
{
    const struct upload *upload = context;
    const char *host_class = upload->snapshot.host_class;

    return store_put_snapshot_copy(store, upload->item.id.text, host_class ? host_class : "", err);
}

static int copy_now(struct control *control, struct uncopied item, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct upload upload = {control, item};
    struct sandbox_ref sandbox = {item.id};
    struct snapshot_ref snapshot = {item.id};
    struct rpc rpc = item.is_snapshot ? rpc_snapshot_store(&snapshot, &arena, &upload.snapshot)
                                      : rpc_sandbox_store(&sandbox, &arena, &upload.sandbox);
    auto_fd int fd = node_client_connect(control, item.node.text, err);
    struct pollfd watch[] = {{fd, POLLIN}, {control->closing_fd, POLLIN}};

    if (fd < 0 || rpc_send(fd, rpc, err) < 0)
        return error_pass(err);
    (void)poll(watch, COUNT_OF(watch), COPY_TIMEOUT_MS);
    if (rpc_await(fd, rpc, watch[0].revents ? NODE_GRACE_MS : 0, err) < 0 ||
        commit_durably(control, item.is_snapshot ? write_snapshot_copy : write_sandbox_copy,
                       &upload, err) < 0)
        return error_pass(err);
    /* An expired snapshot may have been kept only because it was the newest in the bucket. */
    if (item.is_snapshot)
        control->needs_cleanup = true;
    return 0;
}

int copies_ensure_snapshot(struct control *control, const char *id, const char *node,
                           struct error *err)
{
    auto_snapshot_record struct snapshot_record snapshot = {0};

    if (store_get_snapshot(control->store, id, &snapshot, NULL, err) < 0)
        return error_pass(err);
    if (snapshot.copied_at_ms || text_equal(snapshot.node.text, node))
        return 0;
    return copy_now(control, (struct uncopied){true, id_of_text(id), snapshot.node}, err);
}

/* Keeps copies_start from taking the id up before the deadline. This needs the cluster's lock. */
static void hold_back(struct cluster *cluster, const char *id, int64_t deadline)
{
    int64_t *value = alloc_zeroed(sizeof(*value));

    *value = deadline;
    free(hash_map_get(&cluster->copying, id));
    (void)hash_map_set(&cluster->copying, id, value);
}

static void *copy_in_background(void *argument)
{
    static _Atomic int64_t quiet_until;
    auto_free struct upload *upload = argument;
    struct cluster *cluster = upload->control->cluster;
    const struct uncopied *item = &upload->item;
    struct error err;
    bool failed = copy_now(upload->control, *item, &err) < 0;

    if (failed && err.code != ECANCELED && !error_is(&err, REASON_WRONG_STATE) &&
        !deadline_left(quiet_until)) {
        log_warning("copy %s %s to the bucket: %s", item->is_snapshot ? "snapshot" : "sandbox",
                    item->id.text, err.text);
        quiet_until = deadline_after(COMPLAINT_INTERVAL_MS);
    }

    scoped_lock(&cluster->lock);
    hold_back(cluster, item->id.text, deadline_after(failed ? RETRY_DELAY_MS : 0));
    cluster->copy_count--;
    pthread_cond_broadcast(&cluster->copy_ended);
    return NULL;
}

static size_t count_held_back(struct cluster *cluster)
{
    scoped_lock(&cluster->lock);

    HASH_MAP_FOR_EACH (entry, &cluster->copying) {
        if (!deadline_left(*(const int64_t *)entry->value))
            free(hash_map_remove(&cluster->copying, entry->key));
    }
    return cluster->copying.count;
}

int copies_start(struct control *control, struct error *err)
{
    struct cluster *cluster = control->cluster;
    auto_arena struct arena arena = {0};
    struct uncopied_list items = {0};

    if (store_list_uncopied(control->store, count_held_back(cluster) + CONCURRENT_COPIES, &arena,
                            &items, err) < 0)
        return error_pass(err);

    scoped_lock(&cluster->lock);
    FOR_EACH (item, items) {
        if (cluster->copy_count == CONCURRENT_COPIES ||
            hash_map_has(&cluster->copying, item->id.text))
            continue;

        struct upload *upload = alloc_zeroed(sizeof(*upload));
        *upload = (struct upload){control, *item};
        int result = thread_start(copy_in_background, upload, NULL);
        if (result < 0) {
            free(upload);
            return error_set(err, result, "start a thread");
        }
        hold_back(cluster, item->id.text, FOREVER);
        cluster->copy_count++;
    }
    return 0;
}

void copies_await_all(struct cluster *cluster)
{
    scoped_lock(&cluster->lock);

    while (cluster->copy_count)
        condition_wait(&cluster->copy_ended, &cluster->lock, FOREVER);
}

bool copies_owner_of(const char *key, struct uuid *ret)
{
    const char *start = strchr(key, '/'), *end = strrchr(key, '/');
    auto_free char *owner =
        start != end ? bytes_to_text(bytes_of(start + 1, end - start - 1)) : NULL;

    return uuid_parse(owner, ret) && uuid_parse(end + 1, &(struct uuid){0});
}

/* 1 if the database says that the bundle has been deleted or replaced. One that it does not know
 * is an orphan. */
static int is_gone(struct store *store, const char *key, struct error *err)
{
    struct uuid owner;

    if (!copies_owner_of(key, &owner))
        return 0;
    return text_starts_with(key, "snapshots/")
               ? store_are_files_gone(store, owner.text, err)
               : store_is_copy_obsolete(store, owner.text, key, err);
}

static int write_removals(struct store *store, void *context, struct error *err)
{
    const struct key_set *gone = context;
    struct uuid owner;

    FOR_EACH (key, gone->keys) {
        if (copies_owner_of(*key, &owner) &&
            store_remove_replaced_copy(store, owner.text, *key, err) < 0)
            return error_pass(err);
    }
    return 0;
}

static int collect_once(struct control *control, const struct key_set *gone, struct arena *arena,
                        struct bucket_collect_reply *ret, struct error *err)
{
    struct bucket_collect_request request = {.older_than_ms = GARBAGE_AGE_MS, .gone = gone};
    struct uuid node = {0};

    if (store_list_copies(control->store, arena, &request.named, err) < 0 ||
        placement_home_of(control, "", &node, err) < 0)
        return error_pass(err);
    return node_client_call(control, node.text, rpc_bucket_collect(&request, arena, ret),
                            SLOW_CALL_TIMEOUT_MS, err);
}

/* The first call removes no whole bundle, and lists those that the database does not name. The
 * second removes the ones among them that the database knows to be gone. */
int copies_collect(struct control *control, int64_t *ret_freed_bytes, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct bucket_collect_reply first = {0}, second = {0};
    struct key_set gone = {0};

    if (collect_once(control, &gone, &arena, &first, err) < 0)
        return error_pass(err);
    FOR_EACH (key, first.spared.keys) {
        int found = is_gone(control->store, *key, err);

        if (found < 0)
            return found;
        if (found)
            LIST_ADD(&arena, &gone.keys, *key);
    }
    if (gone.keys.count && (collect_once(control, &gone, &arena, &second, err) < 0 ||
                            store_transact(control->store, 0, write_removals, &gone, err) < 0))
        return error_pass(err);
    *ret_freed_bytes = first.freed_bytes + second.freed_bytes;
    return 0;
}
