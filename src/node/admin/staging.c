#include "node/admin/staging.h"

#include <poll.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "lib/base/hash_map.h"
#include "lib/base/tree.h"
#include "lib/base/utf8.h"
#include "lib/config/home.h"
#include "lib/network_log/segments.h"
#include "lib/output/record.h"
#include "lib/snapshot/snapshot.h"
#include "node/folders.h"
#include "node/handlers.h"
#include "node/sandbox/settle.h"
#include "node/sandbox/vault.h"

#define PROBE_MS 10000
/* No file of a log lies deeper than processes/ended/ID/NAME. */
#define LOG_DEPTH 3

static struct {
    pthread_mutex_t one_at_a_time;
    pthread_rwlock_t copying; /* shared by each copy; held alone to end a backup */
    int folder;

    pthread_mutex_t lock;    /* for the rest */
    struct hash_map unsaved; /* the paths in the node's folder that a backup has yet to copy */
    struct error failure;
} backup = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_RWLOCK_INITIALIZER, -1, PTHREAD_MUTEX_INITIALIZER};

static bool is_unsaved(const char *path)
{
    scoped_lock(&backup.lock);
    return hash_map_has(&backup.unsaved, path) && !backup.failure.code;
}

static void note_outcome(const char *path, int result, const struct error *err)
{
    scoped_lock(&backup.lock);

    if (hash_map_has(&backup.unsaved, path) && result < 0 && !backup.failure.code)
        backup.failure = *err;
    (void)hash_map_remove(&backup.unsaved, path);
}

/* The folders that must show the same instant as the guest's memory. */
static struct snapshot_companion_list companions_of(struct sandbox *sandbox)
{
    struct arena *arena = &sandbox->arena;
    struct snapshot_companion_list list = {0};

    LIST_ADD(arena, &list,
             {RECORDS_FOLDER, RECORDS_FOLDER,
              arena_format(arena, SANDBOXES_FOLDER "/%s/" RECORDS_FOLDER, sandbox->id.text)});
    FOR_EACH (volume, sandbox->record->machine.volumes) {
        const char *place = arena_format(arena, VOLUMES_FOLDER "/%s", volume->volume.text);

        if (!volume->read_only)
            LIST_ADD(arena, &list,
                     {arena_format(arena, "../../%s", place), volume->volume.text, place});
    }
    return list;
}

static int move(int from_dir, const char *from, int to_dir, const char *to, struct error *err)
{
    if (tree_remove(to_dir, to, err) < 0)
        return error_pass(err);
    return renameat(from_dir, from, to_dir, to) < 0 && errno != ENOENT
               ? error_set(err, errno, "stage %s", to)
               : 0;
}

static int stage_vm(struct sandbox *sandbox, int stage, int folder, struct error *err)
{
    struct vm_snapshot request = {companions_of(sandbox)};

    /* A delete waits for this copy, so a keeper that hangs must be found out quickly. */
    if (keeper_call_within(sandbox->dir, rpc_vm_status(NULL, NULL, NULL), PROBE_MS, err) < 0)
        return error_pass(err);
    if (keeper_call(sandbox->dir, rpc_vm_snapshot(&request, NULL, NULL), err) < 0) {
        sandbox_settle(sandbox);
        return error_pass(err);
    }

    auto_fd int draft = folder_open(sandbox->dir, SANDBOX_DRAFT, err);
    if (draft < 0 || move(draft, SNAPSHOT_DISK, folder, SANDBOX_DISK, err) < 0)
        return error_pass(err);
    FOR_EACH (companion, request.companions) {
        if (move(draft, companion->name, stage, companion->place, err) < 0)
            return error_pass(err);
    }
    return snapshot_commit(sandbox->dir, SANDBOX_DRAFT, &sandbox->record->machine, folder,
                           SANDBOX_SAVED, err);
}

static int copy_each(int from, int to, const char *const *names, struct error *err)
{
    for (; *names; names++)
        if (tree_copy(from, *names, to, *names, false, err) < 0)
            return error_pass(err);
    return 0;
}

static int stage_files(struct sandbox *sandbox, int stage, int folder, struct error *err)
{
    static const char *const names[] = {SANDBOX_DISK, SANDBOX_SAVED, SANDBOX_ENDED, NULL};
    struct snapshot_companion_list companions = companions_of(sandbox);

    FOR_EACH (companion, companions) {
        if (tree_remove(stage, companion->place, err) < 0 ||
            tree_copy(sandbox->dir, companion->path, stage, companion->place, false, err) < 0)
            return error_pass(err);
    }
    return copy_each(sandbox->dir, folder, names, err);
}

/* A confined process writes each log, and must not leave the host with a backup that cannot be
 * restored. So the copy loses what no log has: a name that a backup cannot list, a path that may be
 * too long to restore, and a read-only file, which a restore would link to any asset with the same
 * content. */
static int drop_strays(int dir, const char *log, int depth, struct error *err)
{
    auto_dir DIR *listing = folder_list(dir, log);
    struct stat status;

    for (const char *name; (name = folder_next(listing));) {
        bool is_stray = !depth || !text_is_utf8(name) ||
                        fstatat(dirfd(listing), name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
                        !(status.st_mode & S_IWUSR);

        if ((is_stray ? tree_remove(dirfd(listing), name, err)
                      : drop_strays(dirfd(listing), name, depth - 1, err)) < 0)
            return error_pass(err);
    }
    return 0;
}

static int stage_sandbox(struct sandbox *sandbox, const char *path, struct error *err)
{
    static const char *const always[] = {SANDBOX_RECORD, NETWORK_NAMES_FILE, NETWORK_LOG_FOLDER,
                                         NULL};

    /* A delete that began before the backup removes the record without holding the sandbox. */
    if (!sandbox_exists(sandbox) || !file_exists(sandbox->dir, SANDBOX_RECORD))
        return 0;

    auto_fd int folder = folder_make(backup.folder, path, 0700, err);
    if (folder >= 0 && sandbox_load_record(sandbox, err) == 0 &&
        copy_each(sandbox->dir, folder, always, err) == 0 &&
        (sandbox_is_live(sandbox) ? stage_vm : stage_files)(sandbox, backup.folder, folder, err) ==
            0 &&
        drop_strays(folder, RECORDS_FOLDER, LOG_DEPTH, err) == 0 &&
        drop_strays(folder, NETWORK_LOG_FOLDER, LOG_DEPTH, err) == 0)
        return 0;
    (void)tree_remove(sandbox->dir, SANDBOX_DRAFT, &(struct error){0});
    return file_exists(sandbox->dir, SANDBOX_RECORD)
               ? error_wrap(err, "sandbox %s", sandbox->id.text)
               : tree_remove(backup.folder, path, err);
}

static char *sandbox_path(const struct uuid *id)
{
    return text_format(SANDBOXES_FOLDER "/%s", id->text);
}

void staging_save_sandbox(struct sandbox *sandbox)
{
    auto_free char *path = sandbox_path(&sandbox->id);
    struct error err = {0};

    scoped_read_lock(&backup.copying);
    if (is_unsaved(path))
        note_outcome(path, stage_sandbox(sandbox, path, &err), &err);
}

void staging_save_before_delete(const struct node *node, const struct uuid *id, int patience_ms)
{
    auto_free char *path = sandbox_path(id);
    struct error err;

    if (!is_unsaved(path))
        return;

    auto_sandbox struct sandbox *sandbox = sandbox_acquire_within(node, id, patience_ms);
    if (sandbox)
        staging_save_sandbox(sandbox);
    else
        note_outcome(
            path, error_say(&err, EBUSY, "sandbox %s hung, and was deleted; try again", id->text),
            &err);
}

/* A volume that has a writer was copied with that sandbox. A snapshot's files never change, so they
 * are linked. */
static int stage_folder(const struct node *node, const char *path, struct error *err)
{
    return file_exists(backup.folder, path)
               ? 0
               : tree_copy(node->dir, path, backup.folder, path,
                           text_starts_with(path, SNAPSHOTS_FOLDER), err);
}

int folder_lock_for_change(const struct node *node, const char *path, struct error *err)
{
    auto_fd int folder = folder_open(node->dir, path, err);
    struct error failure = {0};

    if (folder < 0)
        return folder;
    if (flock(folder, LOCK_EX) < 0)
        return error_set(err, errno, "lock %s", path);

    scoped_read_lock(&backup.copying);
    if (is_unsaved(path))
        note_outcome(path, stage_folder(node, path, &failure), &failure);
    return take_fd(&folder);
}

/* Assets and VMM builds never change either. This links those that the backup lacks so far. */
static int link_shared_files(const struct node *node, int stage, struct error *err)
{
    static const char *const folders[] = {ASSETS_FOLDER, VMM_BUILDS_FOLDER};

    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        auto_dir DIR *listing = folder_list(node->dir, folders[i]);
        auto_fd int copy = folder_make(stage, folders[i], 0700, err);

        if (copy < 0)
            return copy;
        for (const char *name; (name = folder_next(listing));) {
            if (!file_exists(copy, name) &&
                tree_copy(dirfd(listing), name, copy, name, true, err) < 0 && err->code != ENOENT)
                return error_pass(err);
        }
    }
    return 0;
}

static void add_unsaved(const char *folder, struct uuid_list ids, struct arena *arena,
                        struct text_list *paths)
{
    FOR_EACH (id, ids) {
        const char *path = arena_format(arena, "%s/%s", folder, id->text);

        LIST_ADD(arena, paths, path);
        (void)hash_map_set(&backup.unsaved, path, NULL);
    }
}

/* Sets the moment that the backup shows, and gives the paths to save, in their order. */
static int begin(const struct node *node, struct arena *arena, struct text_list *paths,
                 struct error *err)
{
    static const char *const small[] = {TEMPLATES_FOLDER, "kernel.json",      "firecracker.json",
                                        VAULT_KEY_FILE,   AUTHORITIES_FOLDER, NULL};
    auto_fd int stage = snapshot_draft(node->dir, STAGED_FOLDER, err);
    auto_fd int volumes = stage < 0 ? stage : folder_make(stage, VOLUMES_FOLDER, 0700, err);

    /* Assets are linked both before and after the documents are copied, since a template may be
     * deleted or added meanwhile. */
    if (volumes < 0 || link_shared_files(node, stage, err) < 0 ||
        copy_each(node->dir, stage, small, err) < 0 || link_shared_files(node, stage, err) < 0)
        return error_pass(err);

    scoped_lock(&backup.lock);
    add_unsaved(SANDBOXES_FOLDER, sandbox_all_ids(arena), arena, paths);
    add_unsaved(VOLUMES_FOLDER, folder_ids(node, VOLUMES_FOLDER, arena), arena, paths);
    add_unsaved(SNAPSHOTS_FOLDER, folder_ids(node, SNAPSHOTS_FOLDER, arena), arena, paths);
    backup.folder = take_fd(&stage);
    backup.failure = (struct error){0};
    return 0;
}

static int save_one(const struct node *node, const char *path, struct error *err)
{
    struct uuid id;

    if (text_starts_with(path, SANDBOXES_FOLDER) && uuid_parse(strchr(path, '/') + 1, &id)) {
        auto_sandbox struct sandbox *sandbox = sandbox_acquire(node, &id);

        staging_save_sandbox(sandbox);
        return 0;
    }

    auto_fd int folder = folder_lock_for_change(node, path, err);
    return folder < 0 && folder != -ENOENT ? folder : 0;
}

static int save_all(const struct node *node, struct text_list paths, struct call *call,
                    struct error *err)
{
    if (call_reply(call, err) < 0)
        return error_pass(err);
    FOR_EACH (path, paths) {
        if (io_wait(call->fd, POLLIN, deadline_after(0)) != -ETIMEDOUT)
            return error_say(err, ECANCELED, "the caller has left");
        if (is_unsaved(*path) && save_one(node, *path, err) < 0)
            return error_pass(err);
    }
    /* A create that was under way may have added an asset. */
    return link_shared_files(node, backup.folder, err);
}

/* Waits for the copies that others are still making, and passes on the first failure. */
static int end(int result, struct error *err)
{
    pthread_mutex_lock(&backup.lock);
    if (result < 0 && !backup.failure.code)
        backup.failure = *err;
    pthread_mutex_unlock(&backup.lock);

    pthread_rwlock_wrlock(&backup.copying);
    scoped_lock(&backup.lock);
    hash_map_free(&backup.unsaved);
    close_fd(&backup.folder);
    pthread_rwlock_unlock(&backup.copying);
    *err = backup.failure;
    return err->code ? error_pass(err) : 0;
}

static int stage_all(void *context, struct call *call, struct error *err)
{
    const struct node *node = context;
    struct text_list paths = {0};

    if (pthread_mutex_trylock(&backup.one_at_a_time) != 0)
        return error_refuse(err, EAGAIN, REASON_TOO_MANY,
                            "an earlier backup is still ending; try again");

    int result = begin(node, &call->arena, &paths, err);
    if (result >= 0)
        result = end(save_all(node, paths, call, err), err);
    if (result < 0)
        (void)tree_remove(node->dir, STAGED_FOLDER, &(struct error){0});
    pthread_mutex_unlock(&backup.one_at_a_time);
    return result < 0 ? result : channel_send_reply(call->fd, NO_MESSAGE, err);
}

void staging_clear(const struct node *node)
{
    auto_fd int lock = openat(node->home, BACKUP_LOCK, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
    struct error ignored;

    if (file_exists(node->dir, STAGED_FOLDER) && flock(lock, LOCK_SH | LOCK_NB) == 0)
        (void)tree_remove(node->dir, STAGED_FOLDER, &ignored);
}

const struct call_handler staging_calls[] = {{CALL_NODE_STAGE, stage_all}, {0}};
