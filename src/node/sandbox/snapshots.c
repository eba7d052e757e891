#include "node/sandbox/snapshots.h"

#include <stdio.h>

#include "lib/base/copy.h"
#include "lib/snapshot/snapshot.h"
#include "node/admin/staging.h"
#include "node/folders.h"
#include "node/handlers.h"
#include "node/pool/machine.h"
#include "node/pool/pins.h"
#include "node/remote/remote_snapshots.h"
#include "node/sandbox/lifecycle.h"
#include "node/sandbox/sealer.h"
#include "node/sandbox/settle.h"
#include "node/sandbox/volumes.h"

/* Fills the draft in a sandbox's folder from a snapshot, and gives that snapshot's manifest. */
static int draft_from(int sandbox_dir, int dir, const char *path, struct arena *arena,
                      struct snapshot_manifest *ret, struct error *err)
{
    if (snapshot_check(dir, path, arena, ret, err) < 0)
        return error_pass(err);
    pins_add_machine(&ret->machine);
    auto_fd int source = folder_open(dir, path, err);
    auto_fd int draft = source < 0 ? source : snapshot_draft(sandbox_dir, SANDBOX_DRAFT, err);
    return draft < 0 ? error_pass(err) : snapshot_share(source, draft, err);
}

static int write_snapshot(struct sandbox *sandbox, const char *path, struct error *err)
{
    struct snapshot_manifest manifest = {.machine = sandbox->record->machine};
    auto_fd int snapshots = folder_make(sandbox->node->dir, SNAPSHOTS_FOLDER, 0700, err);
    int dir = sandbox->dir;

    if (snapshots < 0)
        return error_pass(err);
    if (sandbox_is_live(sandbox)) {
        if (keeper_call(dir, rpc_vm_snapshot(NULL, NULL, NULL), err) < 0) {
            sandbox_settle(sandbox);
            return error_pass(err);
        }
    } else if (sandbox->state != SANDBOX_SUSPENDED) {
        return error_refuse(err, EBUSY, REASON_WRONG_STATE,
                            "a %s sandbox has no memory to snapshot; start it first",
                            sandbox_state_name(sandbox->state));
    } else if (draft_from(dir, dir, SANDBOX_SAVED, &sandbox->arena, &manifest, err) < 0 ||
               file_copy(dir, SANDBOX_DISK, dir, SANDBOX_DRAFT "/" SNAPSHOT_DISK, err) < 0) {
        return error_pass(err);
    }
    return snapshot_commit(dir, SANDBOX_DRAFT, &manifest.machine, snapshots, strchr(path, '/') + 1,
                           err);
}

static int take_unless_there(struct sandbox *sandbox, const char *path, struct error *err)
{
    struct error ignored;

    if (file_exists(sandbox->node->dir, path) || write_snapshot(sandbox, path, err) >= 0)
        return 0;
    (void)tree_remove(sandbox->dir, SANDBOX_DRAFT, &ignored);
    return error_pass(err);
}

/* After its database was restored from a backup, control may repeat the call for a sandbox that has
 * left this node. If the call failed then, control would delete a snapshot that is whole. */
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
    struct lifecycle_request request = {0};

    if (call_decode(call, lifecycle_request_target(&request), err) < 0 ||
        require_id(&request.snapshot, "snapshot", err) < 0)
        return error_pass(err);

    auto_free char *path = snapshot_path_of(&request.snapshot);
    if ((sandbox_acquire_existing(node, &request.sandbox, &sandbox, err) < 0 ||
         take_unless_there(sandbox, path, err) < 0) &&
        !was_taken_before(node, path, err))
        return error_pass(err);
    sealer_add(path);

    struct snapshot_size reply = {snapshot_size(node->dir, path)};
    call_set_result(call, snapshot_size_message(&reply));
    return 0;
}

static int delete_snapshot(void *context, struct call *call, struct error *err)
{
    const struct node *node = context;
    struct snapshot_ref request = {0};

    if (call_decode(call, snapshot_ref_target(&request), err) < 0)
        return error_pass(err);

    auto_free char *path = snapshot_path_of(&request.snapshot);
    auto_fd int folder = folder_lock_for_change(node, path, err);
    if (folder < 0)
        return err->code == ENOENT ? 0 : error_pass(err);
    /* Without the sync, a power cut could bring back what its owner has deleted. */
    return snapshot_remove(node->dir, path, err) < 0 ? error_pass(err)
                                                     : file_sync(node->dir, SNAPSHOTS_FOLDER, err);
}

int snapshot_install_as_saved(const struct node *node, int dir, const char *path, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct snapshot_manifest manifest = {0};

    if (remote_need_snapshot(node, path, err) < 0 ||
        draft_from(dir, node->dir, path, &arena, &manifest, err) < 0 ||
        volumes_check_unchanged(node, &manifest.machine, err) < 0 ||
        file_sync(dir, SANDBOX_DRAFT "/" SNAPSHOT_DISK, err) < 0 ||
        file_replace(dir, SANDBOX_DRAFT "/" ROLLBACK_MARK, bytes_of_text(""), 0600, SURVIVES_CRASH,
                     err) < 0 ||
        tree_remove(dir, SANDBOX_SPENT, err) < 0)
        return error_pass(err);
    if (renameat(dir, SANDBOX_DRAFT "/" SNAPSHOT_DISK, dir, SANDBOX_DRAFT "/" ROLLBACK_DISK) < 0)
        return error_set(err, errno, "stage the snapshot's disk");

    /* The two are exchanged in one rename, so the sandbox always has one of them. */
    if (snapshot_commit(dir, SANDBOX_DRAFT, &manifest.machine, dir, SANDBOX_SPENT, err) < 0)
        return error_pass(err);
    if (renameat2(dir, SANDBOX_SPENT, dir, SANDBOX_SAVED,
                  file_exists(dir, SANDBOX_SAVED) ? RENAME_EXCHANGE : 0) < 0)
        return error_set(err, errno, "put the snapshot in place");
    return file_sync(dir, ".", err);
}

/* A rollback checks that the snapshot can run here before it gives up the present state. */
static int check_fit(const struct node *node, const char *path, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct snapshot_manifest manifest = {0};

    if (remote_need_snapshot(node, path, err) < 0 ||
        snapshot_check(node->dir, path, &arena, &manifest, err) < 0)
        return error_pass(err);
    return machine_fit_to_host(node, &manifest.machine, err);
}

static int rollback_step(struct sandbox *sandbox, const struct lifecycle_request *request,
                         struct error *err)
{
    auto_free char *path = snapshot_path_of(&request->snapshot);
    struct error ignored;

    if (!text_equal(request->operation, sandbox->record->rollback)) {
        if (require_id(&request->snapshot, "snapshot", err) < 0 ||
            check_fit(sandbox->node, path, err) < 0)
            return error_pass(err);
        int result = snapshot_install_as_saved(sandbox->node, sandbox->dir, path, err);
        (void)tree_remove(sandbox->dir, SANDBOX_DRAFT, &ignored);
        sandbox_settle(sandbox);
        if (result < 0)
            return error_pass(err);
        if (request->operation)
            sandbox->record->rollback = request->operation;
        if (sandbox_save_record(sandbox, err) < 0)
            return error_pass(err);
    }
    return flag_or(request->run, true) ? sandbox_run(sandbox, err) : 0;
}

static int roll_back(void *node, struct call *call, struct error *err)
{
    return lifecycle_serve(node, call, rollback_step, err);
}

const struct call_handler snapshot_calls[] = {
    {CALL_SNAPSHOT_CREATE, create_snapshot},
    {CALL_SNAPSHOT_DELETE, delete_snapshot},
    {CALL_SANDBOX_ROLLBACK, roll_back},
    {0},
};
