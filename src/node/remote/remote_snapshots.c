#include "node/remote/remote_snapshots.h"

#include <signal.h>
#include <stdio.h>

#include "lib/snapshot/snapshot.h"
#include "node/folders.h"
#include "node/handlers.h"
#include "node/remote/asset_sync.h"
#include "node/remote/mirror.h"
#include "node/remote/session.h"
#include "protocol/node/documents.h"
#include "protocol/node/remote_calls.h"

/* A struct stored_snapshot_note. The file's time is that of the snapshot's last use. */
#define STORED "stored.json"

/* Keeps a snapshot from being evicted just as it is used. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static int mark_stored(const struct node *node, int dir, const char *path, struct error *err)
{
    auto_free char *file = text_format("%s/" STORED, path);
    struct stored_snapshot_note note = {node->bucket_id};

    return document_write(dir, file, stored_snapshot_note_message(&note), SURVIVES_CRASH, err);
}

/* False if the node lacks it. */
static bool note_use(const struct node *node, const char *path)
{
    auto_free char *file = text_format("%s/" STORED, path);

    scoped_lock(&lock);
    (void)utimensat(node->dir, file, NULL, 0);
    return file_exists(node->dir, path);
}

static int download_into(const struct node *node, const struct bucket_session *session,
                         const char *path, int scratch, struct error *err)
{
    auto_fd int snapshots = folder_make(node->dir, SNAPSHOTS_FOLDER, 0700, err);
    auto_arena struct arena arena = {0};
    struct bundle_copy copy = {0};
    struct bundle_head head = {0};

    if (snapshots < 0)
        return error_pass(err);
    if (bundle_find(session, path, &arena, &copy, err) < 0 ||
        bundle_read_head(session, copy.key, &arena, &head, err) < 0)
        return err->code != ENOENT
                   ? error_pass(err)
                   : error_refuse(err, ENOENT, REASON_SNAPSHOT_NOT_FOUND,
                                  "snapshot %s is neither on this host nor in the bucket",
                                  strchr(path, '/') + 1);
    /* The refresh brings the authority that the snapshot's guest trusts. */
    if (mirror_refresh(node, 0, false, err) < 0 ||
        bundle_download(session, copy.key, &head, scratch, DOWNLOAD_NAME, err) < 0 ||
        asset_sync_fetch(node, session, head.pins, err) < 0 ||
        snapshot_restamp(scratch, DOWNLOAD_NAME, err) < 0 ||
        mark_stored(node, scratch, DOWNLOAD_NAME, err) < 0)
        return error_pass(err);
    if (renameat(scratch, DOWNLOAD_NAME, node->dir, path) < 0)
        return error_set(err, errno, "store %s", path);
    return file_sync(snapshots, ".", err);
}

static int download(const struct node *node, const struct bucket_session *session, const char *path,
                    struct error *err)
{
    auto_work_folder struct work_folder scratch = {0};

    if (note_use(node, path))
        return 0;
    if (work_folder_make(node, &scratch, err) < 0)
        return error_pass(err);
    return download_into(node, session, path, scratch.dir, err);
}

int remote_fetch_snapshot(const struct node *node, const struct bucket_session *session,
                          const char *path, struct error *err)
{
    return note_use(node, path) ? 0 : asset_sync_take_turn(node, session, path, download, err);
}

int remote_need_snapshot(const struct node *node, const char *path, struct error *err)
{
    struct bucket_session session = {node->bucket};

    return node->bucket ? remote_fetch_snapshot(node, &session, path, err) : 0;
}

static bool is_left_out(const char *path)
{
    return text_equal(path, "/" STORED) || text_equal(strrchr(path, '.'), ".draft");
}

static int upload_as(const struct node *node, const struct bucket_session *session,
                     const char *path, const char *key, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct snapshot_manifest manifest = {0}, again = {0};
    struct archive_source source = {node->dir, path, is_left_out};
    struct bundle_head head = {0};

    if (download(node, session, path, err) < 0 ||
        snapshot_check(node->dir, path, &arena, &manifest, err) < 0)
        return error_pass(err);

    struct text_list pins = asset_sync_pins_of(node, &manifest.machine, NULL, &arena);
    /* A removal starts with the manifest, so the second check shows that no file was missed. */
    if (bundle_pin(session, key, pins, err) < 0 || asset_sync_store(node, session, pins, err) < 0 ||
        bundle_upload(session, key, &source, pins, &head, err) < 0 ||
        snapshot_check(node->dir, path, &arena, &again, err) < 0)
        return error_pass(err);
    head.host_class = vmm_build_host_class(&manifest.machine.vmm, &arena);
    return bundle_commit(session, key, &head, err);
}

static int upload(const struct node *node, const struct bucket_session *session, const char *path,
                  struct error *err)
{
    auto_free char *key = bundle_new_key(path);
    auto_arena struct arena arena = {0};
    struct bundle_copy copy = {0};

    if (bundle_find(session, path, &arena, &copy, err) < 0 && err->code != ENOENT)
        return error_pass(err);
    if ((copy.key && !bundle_is_doomed(&copy)) || upload_as(node, session, path, key, err) >= 0)
        return 0;
    bundle_abandon(session, key);
    return error_pass(err);
}

static int store_snapshot(void *context, struct call *call, struct error *err)
{
    const struct node *node = context;
    auto_arena struct arena arena = {0};
    struct bundle_copy copy = {0};
    struct bundle_head head = {0};
    struct error ignored;
    struct bucket_session session;
    struct snapshot_ref request = {0};

    if (remote_session_of(node, call, &session, err) < 0 ||
        call_decode(call, snapshot_ref_target(&request), err) < 0)
        return error_pass(err);

    auto_free char *path = snapshot_path_of(&request.snapshot);
    if (asset_sync_take_turn(node, &session, path, upload, err) < 0 ||
        bundle_find(&session, path, &arena, &copy, err) < 0 ||
        bundle_read_head(&session, copy.key, &arena, &head, err) < 0)
        return error_pass(err);
    /* If this fails, the only harm is that the snapshot is never evicted. */
    (void)mark_stored(node, node->dir, path, &ignored);
    call_set_result(call, snapshot_store_reply_message(
                              &(struct snapshot_store_reply){head.bytes, head.host_class}));
    return 0;
}

/* The kernel grants a write lease only on a file that nobody else has open or mapped. */
static bool is_mapped(int folder)
{
    auto_fd int memory = openat(folder, "memory", O_RDONLY | O_CLOEXEC);
    struct stat status;

    /* If the file is opened during the lease, the kernel signals us. SIGURG is harmless. */
    return memory >= 0 &&
           (fstat(memory, &status) < 0 || status.st_nlink > 1 ||
            fcntl(memory, F_SETSIG, SIGURG) < 0 || fcntl(memory, F_SETLEASE, F_WRLCK) < 0);
}

static bool take_if_unused(const struct node *node, const char *path, int64_t unused_ms, int bin)
{
    auto_arena struct arena arena = {0};
    struct stored_snapshot_note note = {0};
    struct error ignored;
    struct stat status;

    scoped_lock(&lock);
    auto_fd int folder = folder_open(node->dir, path, &ignored);
    return folder >= 0 && fstatat(folder, STORED, &status, 0) == 0 &&
           clock_wall_ms() - status.st_mtime * 1000 >= unused_ms &&
           document_read(folder, STORED, &arena, stored_snapshot_note_target(&note), &ignored) >=
               0 &&
           text_equal(note.bucket, node->bucket_id) && !is_mapped(folder) &&
           renameat(node->dir, path, bin, strchr(path, '/') + 1) == 0;
}

int remote_evict(const struct node *node, int64_t unused_ms, int64_t *freed, struct error *err)
{
    if (!node->bucket)
        return 0;

    auto_arena struct arena arena = {0};
    struct uuid_list ids = folder_ids(node, SNAPSHOTS_FOLDER, &arena);
    (void)mirror_refresh(node, 0, true, err);
    asset_sync_forget_unused(unused_ms);
    FOR_EACH (id, ids) {
        auto_free char *path = snapshot_path_of(id);

        /* It is first moved to pool/, which takes no room and which the next start clears. */
        if (!take_if_unused(node, path, unused_ms, node->pool_dir))
            continue;
        *freed += disk_usage_of(node->pool_dir, id->text).exclusive_bytes;
        if (tree_remove(node->pool_dir, id->text, err) < 0)
            return error_pass(err);
    }
    return 0;
}

const struct call_handler remote_snapshot_calls[] = {
    {CALL_SNAPSHOT_STORE, store_snapshot},
    {0},
};
