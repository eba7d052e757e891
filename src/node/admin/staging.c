/* node.stage: fills STAGED_FOLDER with a copy of the node's folder in which every VM is suspended.
 */
#include "node/admin/staging.h"

#include <poll.h>
#include <stdio.h>
#include <sys/file.h>

#include "lib/base/tree.h"
#include "lib/config/home.h"
#include "lib/snapshot/snapshot.h"
#include "node/calls.h"
#include "node/sandbox/keeper_client.h"
#include "node/sandbox/settle.h"
#include "node/sandbox/vault.h"
#include "node/sandbox/volumes.h"
#include "protocol/keeper/folder.h"
#include "protocol/reasons.h"

#define PROBE_MS 10000

static struct {
    pthread_mutex_t one_at_a_time;
    pthread_rwlock_t copying; /* shared by each copy; held alone to end a backup */
    int folder;

    pthread_mutex_t lock; /* for the rest */
    json_t *unsaved; /* a set of paths in the node's folder, or NULL while there is no backup */
    struct error failure;
} backup = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_RWLOCK_INITIALIZER, -1, PTHREAD_MUTEX_INITIALIZER};

static bool is_unsaved(const char *path)
{
    scoped_lock(&backup.lock);
    return json_object_get(backup.unsaved, path) && !backup.failure.code;
}

static void note_outcome(const char *path, int result, const struct error *err)
{
    scoped_lock(&backup.lock);

    if (json_object_del(backup.unsaved, path) == 0 && result < 0 && !backup.failure.code)
        backup.failure = *err;
}

/* What must be of the same instant as the memory: [[FROM, NAME IN THE DRAFT, PLACE]]. */
static json_t *companions_of(const struct sandbox *sandbox)
{
    const json_t *volumes = json_object_get(sandbox_machine(sandbox), "volumes");
    json_t *list = json_pack("[[sso]]", "processes", "processes",
                             json_sprintf(SANDBOXES_FOLDER "/%s/processes", sandbox->id.text));

    for (size_t i = 0; i < json_array_size(volumes); i++) {
        const json_t *volume = json_array_get(volumes, i);
        const char *id = json_get_text(volume, "volume", "");

        if (!json_get_flag(volume, "read_only", false))
            json_array_append_new(list, json_pack("[s+so]", "../../" VOLUMES_FOLDER "/", id, id,
                                                  json_sprintf(VOLUMES_FOLDER "/%s", id)));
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
    auto_json json_t *arguments = json_pack("{so}", "companions", companions_of(sandbox));
    json_t *companion;
    size_t i;

    /* The delete of a sandbox that hangs waits for this, so it must be found out quickly. */
    if (keeper_call_within(sandbox->dir, "vm.status", NULL, NULL, PROBE_MS, err) < 0)
        return error_pass(err);
    if (keeper_call(sandbox->dir, "vm.snapshot", arguments, NULL, err) < 0) {
        sandbox_settle(sandbox);
        return error_pass(err);
    }

    auto_fd int draft = folder_open(sandbox->dir, SANDBOX_DRAFT, err);
    if (draft < 0 || move(draft, SNAPSHOT_DISK, folder, SANDBOX_DISK, err) < 0)
        return error_pass(err);
    json_array_foreach (json_object_get(arguments, "companions"), i, companion)
        if (move(draft, json_string_value(json_array_get(companion, 1)), stage,
                 json_string_value(json_array_get(companion, 2)), err) < 0)
            return error_pass(err);
    return snapshot_commit(sandbox->dir, SANDBOX_DRAFT, sandbox_machine(sandbox), folder,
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
    auto_json json_t *companions = companions_of(sandbox);

    for (size_t i = 0; i < json_array_size(companions); i++) {
        const json_t *companion = json_array_get(companions, i);
        const char *place = json_string_value(json_array_get(companion, 2));

        if (tree_remove(stage, place, err) < 0 ||
            tree_copy(sandbox->dir, json_string_value(json_array_get(companion, 0)), stage, place,
                      false, err) < 0)
            return error_pass(err);
    }
    return copy_each(sandbox->dir, folder, names, err);
}

static int stage_sandbox(struct sandbox *sandbox, const char *path, struct error *err)
{
    static const char *const always[] = {SANDBOX_RECORD, "names", "network-log", NULL};

    /* A delete that began before the backup removes the record without holding the sandbox. */
    if (sandbox->state == STATE_ABSENT || !file_exists(sandbox->dir, SANDBOX_RECORD))
        return 0;

    auto_fd int folder = folder_make(backup.folder, path, 0700, err);
    if (folder >= 0 && sandbox_load_record(sandbox, err) == 0 &&
        copy_each(sandbox->dir, folder, always, err) == 0 &&
        (sandbox_is_live(sandbox) ? stage_vm : stage_files)(sandbox, backup.folder, folder, err) ==
            0)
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

/* A writer's volume has been copied with its sandbox. A snapshot's files never change. */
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

/* Assets and engines never change either. This adds those that the backup lacks so far. */
static int link_shared_files(const struct node *node, int stage, struct error *err)
{
    static const char *const folders[] = {"assets", "engines"};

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

/* Takes the ids. */
static void add_paths(json_t *paths, const char *folder, json_t *ids)
{
    for (size_t i = 0; i < json_array_size(ids); i++) {
        auto_free char *path =
            text_format("%s/%s", folder, json_string_value(json_array_get(ids, i)));

        json_object_set(paths, path, json_true());
    }
    json_decref(ids);
}

/* Sets the moment that the backup shows, and gives the paths to save, in their order. */
static int begin(const struct node *node, json_t *paths, struct error *err)
{
    static const char *const small[] = {"templates",    "kernel.json",      "firecracker.json",
                                        VAULT_KEY_FILE, AUTHORITIES_FOLDER, NULL};
    auto_fd int stage = snapshot_draft(node->dir, STAGED_FOLDER, err);
    auto_fd int volumes = stage < 0 ? stage : folder_make(stage, VOLUMES_FOLDER, 0700, err);

    /* A template can be deleted, with its image, or added while the documents are copied. */
    if (volumes < 0 || link_shared_files(node, stage, err) < 0 ||
        copy_each(node->dir, stage, small, err) < 0 || link_shared_files(node, stage, err) < 0)
        return error_pass(err);

    scoped_lock(&backup.lock);
    add_paths(paths, SANDBOXES_FOLDER, sandbox_all_ids());
    add_paths(paths, VOLUMES_FOLDER, folder_ids(node, VOLUMES_FOLDER));
    add_paths(paths, SNAPSHOTS_FOLDER, folder_ids(node, SNAPSHOTS_FOLDER));
    backup.folder = take_fd(&stage);
    backup.unsaved = json_copy(paths);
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

static int save_all(const struct node *node, json_t *paths, struct call *call, struct error *err)
{
    const char *path;
    json_t *unused;

    if (call_reply(call, err) < 0)
        return error_pass(err);
    json_object_foreach (paths, path, unused) {
        if (io_wait(call->fd, POLLIN, deadline_after(0)) != -ETIMEDOUT)
            return error_say(err, ECANCELED, "the caller has left");
        if (is_unsaved(path) && save_one(node, path, err) < 0)
            return error_pass(err);
    }
    /* A create that was under way may have needed a new one. */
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
    json_decref(take_pointer(backup.unsaved));
    close_fd(&backup.folder);
    pthread_rwlock_unlock(&backup.copying);
    *err = backup.failure;
    return err->code ? error_pass(err) : 0;
}

static int stage_all(void *context, struct call *call, struct error *err)
{
    const struct node *node = context;
    auto_json json_t *paths = json_object();

    if (pthread_mutex_trylock(&backup.one_at_a_time) != 0)
        return error_refuse(err, EAGAIN, REASON_TOO_MANY,
                            "an earlier backup is still ending; try again");

    int result = begin(node, paths, err);
    if (result >= 0)
        result = end(save_all(node, paths, call, err), err);
    if (result < 0)
        (void)tree_remove(node->dir, STAGED_FOLDER, &(struct error){0});
    pthread_mutex_unlock(&backup.one_at_a_time);
    return result < 0 ? result : channel_reply(call->fd, NULL, err);
}

void staging_clear(const struct node *node)
{
    auto_fd int lock = openat(node->home, BACKUP_LOCK, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
    struct error ignored;

    if (file_exists(node->dir, STAGED_FOLDER) && flock(lock, LOCK_SH | LOCK_NB) == 0)
        (void)tree_remove(node->dir, STAGED_FOLDER, &ignored);
}

const struct call_handler staging_calls[] = {{CALL_NODE_STAGE, stage_all}, {0}};
