/* Keeps the bucket up with the nodes: whatever stands still is copied there, a few at a time, and
 * what nothing needs any more is removed. */
#include <poll.h>

#include "lib/base/log.h"
#include "protocol/codec/untyped_call.h"
#include "server/control/nodes/node_links.h"
#include "server/control/operations/admission.h"
#include "server/control/records/sandbox_status.h"

#define CONCURRENT_COPIES 8
#define RETRY_DELAY_MS 2000
#define COMPLAINT_INTERVAL_MS 60000
/* Far longer than it takes from the end of an upload to its row. */
#define GARBAGE_AGE_MS ((int64_t)2 * 3600 * 1000)

struct upload {
    struct control *control;
    json_t *item; /* {kind, id, node} */
    json_t *result;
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
    const char *id = json_get_text(upload->item, "id", "");
    struct bucket_copy copy = {.at_ms = clock_wall_ms()};
    struct sandbox_status status = {0};

    if (store_get_sandbox_status(store, id, &status, err) < 0)
        return error_pass(err);
    if (status.observed == SANDBOX_DELETED ||
        !text_equal(status.node.text, json_get_text(upload->item, "node", NULL)))
        return 0;
    if (store_add_replaced_copy(store, id, json_get_text(upload->result, "previous", ""), err) < 0)
        return error_pass(err);
    if (status.busy || status.location != LOCATION_NODE || status.holds_vm ||
        status.revision != json_get_integer(upload->result, "revision", -1))
        return 0;
    text_set(copy.host_class, sizeof(copy.host_class),
             json_get_text(upload->result, "host_class", ""));
    if (!text_set(copy.key, sizeof(copy.key), json_get_text(upload->result, "key", "")) ||
        !*copy.key)
        return error_say(err, EPROTO, "the node gave no usable key");
    status.location = LOCATION_BOTH;
    return copies_replace(store, id, &copy, err) < 0
               ? error_pass(err)
               : store_put_sandbox_status(store, &status, err);
}

static int write_snapshot_copy(struct store *store, void *context, struct error *err)
{
    const struct upload *upload = context;

    return store_put_snapshot_copy(store, json_get_text(upload->item, "id", ""),
                                   json_get_text(upload->result, "host_class", ""), err);
}

static int copy_now(struct control *control, json_t *item, struct error *err)
{
    const char *kind = json_get_text(item, "kind", "");
    auto_json json_t *arguments = json_pack("{sO sO}", "node", json_object_get(item, "node"), kind,
                                            json_object_get(item, "id"));
    auto_free char *call = text_format("%s.store", kind);
    auto_json json_t *result = NULL;
    auto_fd int fd = node_client_connect(control, arguments, err);
    struct pollfd watch[] = {{fd, POLLIN}, {control->closing_fd, POLLIN}};

    if (fd < 0 || channel_request(fd, call, arguments, err) < 0)
        return error_pass(err);
    (void)poll(watch, COUNT_OF(watch), COPY_TIMEOUT_MS);
    if (channel_await(fd, &result, watch[0].revents ? NODE_GRACE_MS : 0, err) < 0)
        return error_pass(err);

    bool is_snapshot = text_equal(kind, "snapshot");
    if (commit_durably(control, is_snapshot ? write_snapshot_copy : write_sandbox_copy,
                       &(struct upload){control, item, result}, err) < 0)
        return error_pass(err);
    /* An expired one may have been kept until now. */
    if (is_snapshot)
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

    auto_json json_t *item =
        json_pack("{ss ss ss}", "kind", "snapshot", "id", id, "node", snapshot.node.text);
    return copy_now(control, item, err);
}

static void *copy_in_background(void *argument)
{
    static _Atomic int64_t quiet_until;
    auto_free struct upload *upload = argument;
    auto_json json_t *item = upload->item;
    struct control *control = upload->control;
    const char *id = json_get_text(item, "id", "");
    struct error err;
    bool failed = copy_now(control, item, &err) < 0;

    if (failed && err.code != ECANCELED && !error_is(&err, REASON_WRONG_STATE) &&
        !deadline_left(quiet_until)) {
        log_warning("copy %s %s to the bucket: %s", json_get_text(item, "kind", ""), id, err.text);
        quiet_until = deadline_after(COMPLAINT_INTERVAL_MS);
    }

    scoped_lock(&control->lock);
    json_object_set_new(control->copying, id,
                        json_integer(deadline_after(failed ? RETRY_DELAY_MS : 0)));
    control->copy_count--;
    pthread_cond_broadcast(&control->changed);
    return NULL;
}

int copies_start(struct control *control, struct error *err)
{
    auto_json json_t *items = NULL;
    const char *id;
    json_t *value;
    void *next;
    size_t i;

    pthread_mutex_lock(&control->lock);
    json_object_foreach_safe (control->copying, next, id, value) {
        if (!deadline_left(json_integer_value(value)))
            json_object_del(control->copying, id);
    }
    size_t passed_over = json_object_size(control->copying);
    pthread_mutex_unlock(&control->lock);

    if (store_list_uncopied(control->store, passed_over + CONCURRENT_COPIES, &items, err) < 0)
        return error_pass(err);

    scoped_lock(&control->lock);
    json_array_foreach (items, i, value) {
        id = json_get_text(value, "id", "");
        if (control->copy_count == CONCURRENT_COPIES || json_object_get(control->copying, id))
            continue;

        struct upload *upload = alloc_zeroed(sizeof(*upload));
        *upload = (struct upload){control, json_deep_copy(value)};
        int result = thread_start(copy_in_background, upload, NULL);
        if (result < 0) {
            json_decref(upload->item);
            free(upload);
            return error_set(err, result, "start a thread");
        }
        json_object_set_new(control->copying, id, json_integer(FOREVER));
        control->copy_count++;
    }
    return 0;
}

bool copies_owner_of(const char *key, struct uuid *ret)
{
    const char *start = strchr(key, '/'), *end = strrchr(key, '/');
    auto_free char *owner =
        start != end ? bytes_to_text(bytes_of(start + 1, end - start - 1)) : NULL;

    return uuid_parse(owner, ret) && uuid_parse(end + 1, &(struct uuid){0});
}

/* 1 if the database says that the parcel has been deleted or replaced. One that it does not know is
 * an orphan. */
static int is_gone(struct store *store, const char *key, struct error *err)
{
    struct uuid owner;

    if (!copies_owner_of(key, &owner))
        return 0;
    return text_starts_with(key, "snapshots/")
               ? store_are_files_gone(store, owner.text, err)
               : store_is_copy_obsolete(store, owner.text, key, err);
}

static int write_removals(struct store *store, void *gone, struct error *err)
{
    struct uuid owner;
    const char *key;
    json_t *unused;

    json_object_foreach (gone, key, unused) {
        if (copies_owner_of(key, &owner) &&
            store_remove_replaced_copy(store, owner.text, key, err) < 0)
            return error_pass(err);
    }
    return 0;
}

static int collect_once(struct control *control, json_t *gone, json_t **ret, struct error *err)
{
    auto_json json_t *arguments = NULL;

    if (store_list_copies(control->store, &arguments, err) < 0)
        return error_pass(err);
    json_object_set_new(arguments, "older_than_ms", json_integer(GARBAGE_AGE_MS));
    json_object_set(arguments, "gone", gone);
    return node_client_slow_call(control, "bucket.collect", arguments, ret, err);
}

int copies_collect(struct control *control, json_t **ret, struct error *err)
{
    auto_json json_t *gone = json_object(), *first = NULL, *second = NULL;
    const char *key;
    json_t *unused;

    if (collect_once(control, gone, &first, err) < 0)
        return error_pass(err);
    json_object_foreach (json_object_get(first, "spared"), key, unused) {
        int found = is_gone(control->store, key, err);

        if (found < 0)
            return found;
        if (found)
            json_object_set(gone, key, json_true());
    }
    if (json_object_size(gone) &&
        (collect_once(control, gone, &second, err) < 0 ||
         store_transact(control->store, 0, write_removals, gone, err) < 0))
        return error_pass(err);
    *ret = json_pack("{sI}", "freed_bytes",
                     (json_int_t)(json_get_integer(first, "freed_bytes", 0) +
                                  json_get_integer(second, "freed_bytes", 0)));
    return 0;
}
