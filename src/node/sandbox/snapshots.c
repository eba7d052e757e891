/* snapshot.create, snapshot.delete and sandbox.rollback. */
#include <stdio.h>

#include "lib/base/copy.h"
#include "lib/snapshot/snapshot.h"
#include "node/admin/staging.h"
#include "node/calls.h"
#include "node/pool/machine.h"
#include "node/pool/pins.h"
#include "node/remote/remote.h"
#include "node/sandbox/sealer.h"
#include "node/sandbox/settle.h"
#include "node/sandbox/volumes.h"
#include "protocol/reasons.h"

static int snapshot_path(const json_t *request, char **ret, struct error *err)
{
    struct uuid id;

    if (request_id(request, "snapshot", &id, err) < 0)
        return error_pass(err);
    *ret = text_format(SNAPSHOTS_FOLDER "/%s", id.text);
    return 0;
}

/* Fills the sandbox's draft from a snapshot, and gives that snapshot's manifest. */
static int draft_from(struct sandbox *sandbox, int dir, const char *path, json_t **ret,
                      struct error *err)
{
    if (snapshot_check(dir, path, ret, err) < 0)
        return error_pass(err);
    pins_add(*ret);
    auto_fd int source = folder_open(dir, path, err);
    auto_fd int draft = source < 0 ? source : snapshot_draft(sandbox->dir, SANDBOX_DRAFT, err);
    return draft < 0 ? error_pass(err) : snapshot_share(source, draft, err);
}

static int write_snapshot(struct sandbox *sandbox, const char *path, struct error *err)
{
    auto_json json_t *manifest = NULL;
    auto_fd int snapshots = folder_make(sandbox->node->dir, SNAPSHOTS_FOLDER, 0700, err);

    if (snapshots < 0)
        return error_pass(err);
    if (sandbox_is_live(sandbox)) {
        if (keeper_call(sandbox->dir, "vm.snapshot", NULL, NULL, err) < 0) {
            sandbox_settle(sandbox);
            return error_pass(err);
        }
    } else if (sandbox->state != STATE_SUSPENDED) {
        return error_refuse(err, EBUSY, REASON_WRONG_STATE,
                            "a %s sandbox has no memory to snapshot; start it first",
                            state_word(sandbox->state));
    } else if (draft_from(sandbox, sandbox->dir, SANDBOX_SAVED, &manifest, err) < 0 ||
               file_copy(sandbox->dir, SANDBOX_DISK, sandbox->dir, SANDBOX_DRAFT "/" SNAPSHOT_DISK,
                         err) < 0) {
        return error_pass(err);
    }
    return snapshot_commit(sandbox->dir, SANDBOX_DRAFT,
                           manifest ? json_object_get(manifest, "machine")
                                    : sandbox_machine(sandbox),
                           snapshots, strchr(path, '/') + 1, err);
}

static int snapshot_step(struct sandbox *sandbox, const json_t *request, struct error *err)
{
    auto_free char *path = NULL;
    struct error ignored;

    if (snapshot_path(request, &path, err) < 0)
        return error_pass(err);
    if (file_exists(sandbox->node->dir, path) || write_snapshot(sandbox, path, err) >= 0)
        return 0;
    (void)tree_remove(sandbox->dir, SANDBOX_DRAFT, &ignored);
    return error_pass(err);
}

/* An older database repeats the call after the sandbox has left, and would delete a snapshot that
 * it took for failed. */
static bool was_taken_before(const struct node *node, const char *path, const struct error *failure)
{
    return error_is(failure, REASON_SANDBOX_NOT_FOUND) &&
           remote_need_snapshot(node, path, &(struct error){0}) >= 0 &&
           file_exists(node->dir, path);
}

static int create_snapshot(void *context, struct call *call, struct error *err)
{
    const struct node *node = context;
    auto_sandbox struct sandbox *sandbox = NULL;
    auto_free char *path = NULL;

    if (snapshot_path(call->request, &path, err) < 0)
        return error_pass(err);
    if ((sandbox_acquire_existing(node, call->request, &sandbox, err) < 0 ||
         snapshot_step(sandbox, call->request, err) < 0) &&
        !was_taken_before(node, path, err))
        return error_pass(err);
    sealer_add(path);
    call->result = json_pack("{s:I}", "size_bytes", (json_int_t)snapshot_size(node->dir, path));
    return 0;
}

static int delete_snapshot(void *context, struct call *call, struct error *err)
{
    const struct node *node = context;
    auto_free char *path = NULL;

    if (snapshot_path(call->request, &path, err) < 0)
        return error_pass(err);

    auto_fd int folder = folder_lock_for_change(node, path, err);
    if (folder < 0)
        return err->code == ENOENT ? 0 : error_pass(err);
    /* Or a power cut could bring back what its owner has deleted. */
    return snapshot_remove(node->dir, path, err) < 0 ? error_pass(err)
                                                     : file_sync(node->dir, SNAPSHOTS_FOLDER, err);
}

int snapshot_install_as_saved(struct sandbox *sandbox, const char *path, struct error *err)
{
    auto_json json_t *manifest = NULL;
    int dir = sandbox->dir;

    if (remote_need_snapshot(sandbox->node, path, err) < 0 ||
        draft_from(sandbox, sandbox->node->dir, path, &manifest, err) < 0 ||
        volumes_check_unchanged(sandbox->node, json_object_get(manifest, "machine"), err) < 0 ||
        file_sync(dir, SANDBOX_DRAFT "/" SNAPSHOT_DISK, err) < 0 ||
        file_replace(dir, SANDBOX_DRAFT "/" ROLLBACK_MARK, bytes_of_text(""), 0600, SURVIVES_CRASH,
                     err) < 0 ||
        tree_remove(dir, SANDBOX_SPENT, err) < 0)
        return error_pass(err);
    if (renameat(dir, SANDBOX_DRAFT "/" SNAPSHOT_DISK, dir, SANDBOX_DRAFT "/" ROLLBACK_DISK) < 0)
        return error_set(err, errno, "stage the snapshot's disk");

    /* One rename, so that no instant has neither the old saved state nor the new. */
    if (snapshot_commit(dir, SANDBOX_DRAFT, json_object_get(manifest, "machine"), dir,
                        SANDBOX_SPENT, err) < 0)
        return error_pass(err);
    if (renameat2(dir, SANDBOX_SPENT, dir, SANDBOX_SAVED,
                  file_exists(dir, SANDBOX_SAVED) ? RENAME_EXCHANGE : 0) < 0)
        return error_set(err, errno, "put the snapshot in place");
    return file_sync(dir, ".", err);
}

/* Before a rollback gives up the sandbox's present state for it. */
static int check_fit(const struct node *node, const char *path, struct error *err)
{
    auto_json json_t *manifest = NULL;

    if (remote_need_snapshot(node, path, err) < 0 ||
        snapshot_check(node->dir, path, &manifest, err) < 0)
        return error_pass(err);
    return machine_fit_to_host(node, json_object_get(manifest, "machine"), err);
}

static int rollback_step(struct sandbox *sandbox, const json_t *request, struct error *err)
{
    json_t *operation = json_object_get(request, "operation");
    auto_free char *path = NULL;
    struct error ignored;

    if (!json_equal(operation, json_object_get(sandbox->record, "rollback"))) {
        if (snapshot_path(request, &path, err) < 0 || check_fit(sandbox->node, path, err) < 0)
            return error_pass(err);
        int result = snapshot_install_as_saved(sandbox, path, err);
        (void)tree_remove(sandbox->dir, SANDBOX_DRAFT, &ignored);
        sandbox_settle(sandbox);
        if (result < 0)
            return error_pass(err);
        json_object_set(sandbox->record, "rollback", operation);
        if (sandbox_save_record(sandbox, err) < 0)
            return error_pass(err);
    }
    return json_get_flag(request, "run", true) ? sandbox_run(sandbox, err) : 0;
}

static int roll_back(void *node, struct call *call, struct error *err)
{
    return run_step(node, call, rollback_step, err);
}

const struct call_handler snapshot_calls[] = {
    {CALL_SNAPSHOT_CREATE, create_snapshot},
    {CALL_SNAPSHOT_DELETE, delete_snapshot},
    {CALL_SANDBOX_ROLLBACK, roll_back},
    {0},
};
