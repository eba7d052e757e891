/* node.stage: fills STAGED_FOLDER with a copy of the node's folder in which every VM is suspended.
 */
#include <stdio.h>
#include <sys/file.h>

#include "base/tree.h"
#include "config/home.h"
#include "keeper/folder.h"
#include "node/calls.h"
#include "node/keeper_client.h"
#include "node/sandbox.h"
#include "node/settle.h"
#include "node/vault.h"
#include "node/volumes.h"
#include "snapshot/snapshot.h"

#define PROBE_MS 10000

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

    /* All operations wait for this, so a keeper that hangs must be found out quickly. */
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

static int stage_sandbox(const struct node *node, const struct uuid *id, int stage,
                         struct error *err)
{
    static const char *const always[] = {SANDBOX_RECORD, "names", "network-log", NULL};
    auto_free char *path = text_format(SANDBOXES_FOLDER "/%s", id->text);

    if (file_exists(stage, path))
        return 0;

    auto_sandbox struct sandbox *sandbox = sandbox_acquire(node, id);
    if (sandbox->state == STATE_ABSENT)
        return 0;

    auto_fd int folder = folder_make(stage, path, 0700, err);
    if (folder < 0 || sandbox_load_record(sandbox, err) < 0 ||
        copy_each(sandbox->dir, folder, always, err) < 0 ||
        (sandbox_is_live(sandbox) ? stage_vm : stage_files)(sandbox, stage, folder, err) < 0) {
        (void)tree_remove(sandbox->dir, SANDBOX_DRAFT, &(struct error){0});
        return error_wrap(err, "sandbox %s", id->text);
    }
    return 0;
}

static int stage_sandboxes(const struct node *node, int stage, struct error *err)
{
    auto_json json_t *sandboxes = folder_ids(node, SANDBOXES_FOLDER);
    struct uuid id;

    for (size_t i = 0; i < json_array_size(sandboxes); i++)
        if (uuid_parse(json_string_value(json_array_get(sandboxes, i)), &id) &&
            stage_sandbox(node, &id, stage, err) < 0)
            return error_pass(err);
    return 0;
}

static int fill(const struct node *node, struct error *err)
{
    /* Assets come after all that can name one. */
    static const char *const rest[] = {
        "templates",        "kernel.json", "firecracker.json", VAULT_KEY_FILE,
        AUTHORITIES_FOLDER, "engines",     "assets",           NULL};
    auto_json json_t *volumes = folder_ids(node, VOLUMES_FOLDER);
    auto_fd int stage = snapshot_draft(node->dir, STAGED_FOLDER, err);
    auto_fd int staged_volumes = stage < 0 ? stage : folder_make(stage, VOLUMES_FOLDER, 0700, err);

    if (staged_volumes < 0 || stage_sandboxes(node, stage, err) < 0)
        return error_pass(err);
    for (size_t i = 0; i < json_array_size(volumes); i++) {
        auto_free char *path =
            text_format(VOLUMES_FOLDER "/%s", json_string_value(json_array_get(volumes, i)));

        if (!file_exists(stage, path) && tree_copy(node->dir, path, stage, path, false, err) < 0)
            return error_pass(err);
    }
    /* A create that was under way may have mounted one of those meanwhile. */
    if (stage_sandboxes(node, stage, err) < 0 ||
        tree_copy(node->dir, SNAPSHOTS_FOLDER, stage, SNAPSHOTS_FOLDER, true, err) < 0)
        return error_pass(err);
    return copy_each(node->dir, stage, rest, err);
}

static int stage_all(void *context, struct call *call, struct error *err)
{
    const struct node *node = context;

    if (fill(node, err) >= 0)
        return 0;
    (void)tree_remove(node->dir, STAGED_FOLDER, &(struct error){0});
    return error_pass(err);
}

void staging_clear(const struct node *node)
{
    auto_fd int lock = openat(node->home, BACKUP_LOCK, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
    struct error ignored;

    if (file_exists(node->dir, STAGED_FOLDER) && flock(lock, LOCK_SH | LOCK_NB) == 0)
        (void)tree_remove(node->dir, STAGED_FOLDER, &ignored);
}

const struct call_handler staging_calls[] = {{"node.stage", stage_all}, {NULL}};
