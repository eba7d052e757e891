/* Snapshots in the bucket, of which the node's copies are a cache. */
#include <signal.h>
#include <stdio.h>

#include "lib/snapshot/snapshot.h"
#include "lib/vmm/vmm.h"
#include "node/calls.h"
#include "node/pool/spare_vm.h"
#include "node/remote/asset_sync.h"
#include "node/remote/mirror.h"
#include "node/remote/remote.h"
#include "protocol/reasons.h"

/* {format, bucket}: that bucket has the snapshot. The file's time is that of the last use. */
#define STORED "stored.json"
#define STORED_FORMAT 1

/* Between a use and an eviction. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static int mark_stored(const struct node *node, int dir, const char *path, struct error *err)
{
    auto_free char *file = text_format("%s/" STORED, path);
    auto_json json_t *mark =
        json_pack("{si ss}", "format", STORED_FORMAT, "bucket", node->bucket_mark);

    return json_write_file(dir, file, mark, SURVIVES_CRASH, err);
}

/* False if the node lacks it. */
static bool note_use(const struct node *node, const char *path)
{
    auto_free char *file = text_format("%s/" STORED, path);

    scoped_lock(&lock);
    (void)utimensat(node->dir, file, NULL, 0);
    return file_exists(node->dir, path);
}

static int download_into(const struct node *node, const struct visit *visit, const char *path,
                         int scratch, struct error *err)
{
    auto_fd int snapshots = folder_make(node->dir, SNAPSHOTS_FOLDER, 0700, err);
    auto_json json_t *copy = NULL, *head = NULL;

    if (snapshots < 0)
        return error_pass(err);
    if (parcel_find(visit, path, &copy, err) < 0 ||
        parcel_read_head(visit, json_get_text(copy, "key", ""), &head, err) < 0)
        return err->code != ENOENT
                   ? error_pass(err)
                   : error_refuse(err, ENOENT, REASON_SNAPSHOT_NOT_FOUND,
                                  "snapshot %s is neither on this host nor in the bucket",
                                  strchr(path, '/') + 1);
    /* The mirror gets the authority that its guest trusts. */
    if (mirror_refresh(node, 0, false, err) < 0 ||
        parcel_download(visit, json_get_text(copy, "key", ""), head, scratch, DOWNLOAD_NAME, err) <
            0 ||
        asset_sync_fetch(node, visit, json_object_get(head, "pins"), err) < 0 ||
        snapshot_restamp(scratch, DOWNLOAD_NAME, err) < 0 ||
        mark_stored(node, scratch, DOWNLOAD_NAME, err) < 0)
        return error_pass(err);
    if (renameat(scratch, DOWNLOAD_NAME, node->dir, path) < 0)
        return error_set(err, errno, "store %s", path);
    return file_sync(snapshots, ".", err);
}

static int download(const struct node *node, const struct visit *visit, const char *path,
                    struct error *err)
{
    struct spare_vm scratch;

    if (note_use(node, path))
        return 0;
    if (spare_vm_make(node, &scratch, err) < 0)
        return error_pass(err);
    int result = download_into(node, visit, path, scratch.dir, err);
    spare_vm_discard(node, &scratch);
    return result;
}

int remote_fetch_snapshot(const struct node *node, const struct visit *visit, const char *path,
                          struct error *err)
{
    return note_use(node, path) ? 0 : asset_sync_take_turn(node, visit, path, download, err);
}

int remote_need_snapshot(const struct node *node, const char *path, struct error *err)
{
    struct visit visit = {node->bucket};

    return node->bucket ? remote_fetch_snapshot(node, &visit, path, err) : 0;
}

static bool is_left_out(const char *path)
{
    return text_equal(path, "/" STORED) || text_equal(strrchr(path, '.'), ".draft");
}

static int upload_as(const struct node *node, const struct visit *visit, const char *path,
                     const char *key, struct error *err)
{
    auto_json json_t *manifest = NULL, *again = NULL, *head = NULL;
    struct archive_source source = {node->dir, path, is_left_out};

    if (download(node, visit, path, err) < 0 || snapshot_check(node->dir, path, &manifest, err) < 0)
        return error_pass(err);

    const json_t *machine = json_object_get(manifest, "machine");
    auto_json json_t *pins = asset_sync_pins_of(node, machine);
    /* A removal starts with the manifest, so the second check shows that no file was missed. */
    if (parcel_pin(visit, key, pins, err) < 0 || asset_sync_store(node, visit, pins, err) < 0 ||
        parcel_upload(visit, key, &source, pins, &head, err) < 0 ||
        snapshot_check(node->dir, path, &again, err) < 0)
        return error_pass(err);
    json_object_set_new(head, "host_class", vmm_host_class(json_object_get(machine, "engine")));
    return parcel_commit(visit, key, head, err);
}

static int upload(const struct node *node, const struct visit *visit, const char *path,
                  struct error *err)
{
    auto_free char *key = parcel_new_key(path);
    auto_json json_t *copy = NULL;

    if (parcel_find(visit, path, &copy, err) < 0 && err->code != ENOENT)
        return error_pass(err);
    if ((copy && !parcel_is_doomed(copy)) || upload_as(node, visit, path, key, err) >= 0)
        return 0;
    parcel_abandon(visit, key);
    return error_pass(err);
}

static int store_snapshot(void *context, struct call *call, struct error *err)
{
    const struct node *node = context;
    auto_json json_t *copy = NULL, *head = NULL;
    struct error ignored;
    struct visit visit;
    struct uuid id;

    if (remote_visit(node, call, &visit, err) < 0 ||
        request_id(call->request, "snapshot", &id, err) < 0)
        return error_pass(err);

    auto_free char *path = text_format(SNAPSHOTS_FOLDER "/%s", id.text);
    if (asset_sync_take_turn(node, &visit, path, upload, err) < 0 ||
        parcel_find(&visit, path, &copy, err) < 0 ||
        parcel_read_head(&visit, json_get_text(copy, "key", ""), &head, err) < 0)
        return error_pass(err);
    /* Without the mark it is only never evicted. */
    (void)mark_stored(node, node->dir, path, &ignored);
    call->result = json_pack("{sO sO*}", "bytes", json_object_get(head, "bytes"), "host_class",
                             json_object_get(head, "host_class"));
    return 0;
}

/* The kernel grants a write lease only on a file that nobody else has open or mapped. */
static bool is_mapped(int folder)
{
    auto_fd int memory = openat(folder, "memory", O_RDONLY | O_CLOEXEC);
    struct stat status;

    /* An open meanwhile signals the holder, and SIGURG is ignored. */
    return memory >= 0 &&
           (fstat(memory, &status) < 0 || status.st_nlink > 1 ||
            fcntl(memory, F_SETSIG, SIGURG) < 0 || fcntl(memory, F_SETLEASE, F_WRLCK) < 0);
}

static bool take_if_unused(const struct node *node, const char *path, int64_t unused_ms, int bin)
{
    auto_json json_t *mark = NULL;
    struct error ignored;
    struct stat status;

    scoped_lock(&lock);
    auto_fd int folder = folder_open(node->dir, path, &ignored);
    return folder >= 0 && fstatat(folder, STORED, &status, 0) == 0 &&
           clock_wall_ms() - status.st_mtime * 1000 >= unused_ms &&
           json_read_file(folder, STORED, STORED_FORMAT, &mark, &ignored) >= 0 &&
           text_equal(json_get_text(mark, "bucket", NULL), node->bucket_mark) &&
           !is_mapped(folder) && renameat(node->dir, path, bin, strchr(path, '/') + 1) == 0;
}

int remote_evict(const struct node *node, int64_t unused_ms, int64_t *freed, struct error *err)
{
    if (!node->bucket)
        return 0;

    auto_json json_t *ids = folder_ids(node, SNAPSHOTS_FOLDER);
    (void)mirror_refresh(node, 0, true, err);
    asset_sync_forget_unused(unused_ms);
    for (size_t i = 0; i < json_array_size(ids); i++) {
        const char *id = json_string_value(json_array_get(ids, i));
        auto_free char *path = text_format(SNAPSHOTS_FOLDER "/%s", id);

        /* By way of pool/, which needs no room and is cleared at a start. */
        if (!take_if_unused(node, path, unused_ms, node->pool_dir))
            continue;
        *freed += storage_exclusive_bytes(node->pool_dir, id);
        if (tree_remove(node->pool_dir, id, err) < 0)
            return error_pass(err);
    }
    return 0;
}

const struct call_handler remote_snapshot_calls[] = {
    {CALL_SNAPSHOT_STORE, store_snapshot},
    {0},
};
