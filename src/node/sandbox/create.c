/* sandbox.create and sandbox.delete. */
#include <stdio.h>

#include "lib/base/log.h"
#include "lib/snapshot/snapshot.h"
#include "node/admin/staging.h"
#include "node/handlers.h"
#include "node/pool/machine.h"
#include "node/pool/pins.h"
#include "node/pool/pool.h"
#include "node/remote/remote_catalog.h"
#include "node/remote/remote_snapshots.h"
#include "node/sandbox/lifecycle.h"
#include "node/sandbox/settle.h"
#include "node/sandbox/volumes.h"

#define FLUSH_TIMEOUT_MS 30000
/* How long a delete lets a backup copy its sandbox. */
#define BACKUP_PATIENCE_MS (10 * 60 * 1000)
#define FORCED_BACKUP_PATIENCE_MS 60000

/* Gives the sandbox its record, and returns the request that starts or claims its VM. */
static struct vm_start set_record(struct sandbox *sandbox, const struct create_request *request,
                                  const struct machine *machine, enum guest_history history)
{
    sandbox->record = ARENA_NEW(&sandbox->arena, struct sandbox_document);
    *sandbox->record = sandbox_new_record(request, machine);
    return sandbox_start_request(sandbox->node, sandbox->record, history, &sandbox->arena);
}

static bool claim_from_pool(const struct sandbox_document *record, const struct vm_start *start,
                            struct spare_vm *ret)
{
    struct boot_snapshot boot_snapshot = boot_snapshot_for(record->project, &record->machine);
    struct error err = {0};

    while (err.code != ENOSPC && pool_take(&boot_snapshot, ret)) {
        if (spare_vm_claim(ret, start, record, &err) >= 0)
            return true;
        log_warning("a warm VM was of no use: %s", err.text);
        spare_vm_discard(ret);
    }
    return false;
}

static int start_from_template(struct sandbox *sandbox, const struct create_request *request,
                               struct spare_vm *ret, struct error *err)
{
    const struct node *node = sandbox->node;
    const char *project = request->project;
    const char *reference = request->template ? request->template : "";
    int max_age_ms = strchr(reference, '@') ? FOREVER : TEMPLATE_AGE_MS;
    struct arena *arena = &sandbox->arena;
    struct template template = {0};
    struct machine machine = {0};

    if (remote_find_template(node, project, reference, max_age_ms, arena, &template, err) < 0 ||
        machine_compose(node, project, &template, request->size, arena, &machine, err) < 0 ||
        capacity_admit(node, &sandbox->share, &machine, err) < 0)
        return error_pass(err);

    /* Volumes are put in the empty drives during a restore, so a warm VM cannot take any. */
    bool has_volumes = request->volumes.count;
    if (has_volumes &&
        (boot_snapshot_ensure(node, project, &machine, err) < 0 ||
         volumes_attach(node, project, request->volumes, arena, &machine.volumes, err) < 0))
        return error_pass(err);

    struct vm_start start = set_record(sandbox, request, &machine, HISTORY_FRESH);
    if (!has_volumes && claim_from_pool(sandbox->record, &start, ret))
        return 0;
    if (spare_vm_make(node, ret, err) < 0)
        return error_pass(err);
    return boot_snapshot_restore(project, ret, &start, sandbox->record, err);
}

static int start_from_snapshot(struct sandbox *sandbox, const struct create_request *request,
                               struct spare_vm *ret, struct error *err)
{
    const struct node *node = sandbox->node;
    auto_free char *path = snapshot_path_of(&request->lifecycle.snapshot);
    struct snapshot_manifest manifest = {0};

    if (remote_need_snapshot(node, path, err) < 0 ||
        snapshot_check(node->dir, path, &sandbox->arena, &manifest, err) < 0)
        return error_pass(err);
    pins_add_machine(&manifest.machine);
    if (machine_fit_to_host(node, &manifest.machine, err) < 0 ||
        volumes_check_unchanged(node, &manifest.machine, err) < 0 ||
        capacity_admit(node, &sandbox->share, &manifest.machine, err) < 0)
        return error_pass(err);

    struct vm_start start = set_record(sandbox, request, &manifest.machine, HISTORY_BRANCHED);
    if (spare_vm_make(node, ret, err) < 0)
        return error_pass(err);
    return spare_vm_restore(ret, path, &start, sandbox->record, err);
}

/* The rename is the one step that makes a spare VM a sandbox. */
static int commit(struct sandbox *sandbox, struct spare_vm *vm, struct error *err)
{
    const struct node *node = sandbox->node;
    struct error ignored;

    if (renameat(node->pool_dir, vm->folder.name.text, node->sandboxes_dir, sandbox->id.text) < 0)
        return error_set(err, errno, "create the sandbox's folder");
    if (file_sync(node->sandboxes_dir, ".", err) < 0) {
        keeper_dismiss(vm->folder.dir, &vm->keeper);
        (void)tree_remove(node->sandboxes_dir, sandbox->id.text, &ignored);
        return error_pass(err);
    }
    close_fd(&sandbox->dir);
    sandbox->dir = vm->folder.dir;
    sandbox_go_live(sandbox, vm->keeper, SANDBOX_RUNNING);
    *vm = NO_SPARE_VM;
    return 0;
}

static int create_sandbox(void *node, struct call *call, struct error *err)
{
    struct create_request request = {0};
    struct spare_vm vm = NO_SPARE_VM;

    if (call_decode(call, create_request_target(&request), err) < 0)
        return error_pass(err);
    auto_sandbox struct sandbox *sandbox = sandbox_acquire(node, &request.lifecycle.sandbox);
    if (sandbox_exists(sandbox)) {
        if (sandbox_load_record(sandbox, err) < 0 || sandbox_run(sandbox, err) < 0)
            return error_pass(err);
        call_set_result(call, sandbox_report_message(&sandbox->report));
        return 0;
    }

    bool is_fork = *request.lifecycle.snapshot.text;
    if ((is_fork ? start_from_snapshot : start_from_template)(sandbox, &request, &vm, err) < 0 ||
        commit(sandbox, &vm, err) < 0) {
        spare_vm_discard(&vm);
        capacity_release(&sandbox->share);
        return error_pass(err);
    }
    call_set_result(call, sandbox_report_message(&sandbox->report));
    int result = call_reply(call, err);
    pool_refill();
    return result;
}

/* A volume outlives its sandbox, so the guest gets the chance to sync what it wrote there. */
static void flush_volumes(const struct node *node, const struct uuid *id)
{
    auto_arena struct arena arena = {0};
    struct sandbox_document record = {0};
    struct error ignored;
    auto_fd int dir = folder_open(node->sandboxes_dir, id->text, &ignored);

    if (dir >= 0 && sandbox_read_record(dir, &arena, &record, &ignored) == 0 &&
        machine_has_writable_volume(&record.machine))
        (void)keeper_call_within(dir, rpc_vm_stop(NULL, NULL, NULL), FLUSH_TIMEOUT_MS, &ignored);
}

/* Without its record the sandbox is gone, even if the node dies next. This works on a full disk. */
static int remove_record(const struct node *node, const struct uuid *id, struct error *err)
{
    auto_free char *record = text_format("%s/" SANDBOX_RECORD, id->text);

    return tree_remove(node->sandboxes_dir, record, err);
}

/* Control may have brought the sandbox back here since it decided that this copy is a leftover, so
 * the check and the removal happen under one hold. */
static int remove_record_at(const struct node *node, const struct uuid *id,
                            struct optional_integer revision, struct error *err)
{
    auto_sandbox struct sandbox *sandbox = sandbox_acquire(node, id);

    return sandbox_check_revision(sandbox, revision, err) < 0 ? error_pass(err)
                                                              : remove_record(node, id, err);
}

static int delete_sandbox(void *context, struct call *call, struct error *err)
{
    const struct node *node = context;
    struct lifecycle_request request = {0};

    if (call_decode(call, lifecycle_request_target(&request), err) < 0)
        return error_pass(err);

    struct uuid id = request.sandbox;
    struct optional_integer revision = request.if_revision;
    staging_save_before_delete(node, &id,
                               request.force ? FORCED_BACKUP_PATIENCE_MS : BACKUP_PATIENCE_MS);
    if (!request.force && !revision.is_set)
        flush_volumes(node, &id);
    if ((revision.is_set ? remove_record_at(node, &id, revision, err)
                         : remove_record(node, &id, err)) < 0)
        return error_pass(err);
    if (request.force)
        sandbox_kill_keeper(node, &id);
    auto_sandbox struct sandbox *sandbox = sandbox_seize(node, &id);
    if (sandbox->dir >= 0)
        keeper_dismiss(sandbox->dir, &sandbox->keeper);
    capacity_release(&sandbox->share);
    sandbox_publish(sandbox, SANDBOX_DELETED, "", "");
    return tree_remove(node->sandboxes_dir, id.text, err);
}

const struct call_handler create_calls[] = {
    {CALL_SANDBOX_CREATE, create_sandbox},
    {CALL_SANDBOX_DELETE, delete_sandbox},
    {0},
};
