/* sandbox.create and sandbox.delete. */
#include <stdio.h>

#include "lib/base/log.h"
#include "lib/snapshot/snapshot.h"
#include "node/admin/staging.h"
#include "node/calls.h"
#include "node/pool/capacity.h"
#include "node/pool/machine.h"
#include "node/pool/pins.h"
#include "node/pool/pool.h"
#include "node/remote/remote.h"
#include "node/sandbox/settle.h"
#include "node/sandbox/volumes.h"
#include "protocol/reasons.h"

#define FLUSH_TIMEOUT_MS 30000
/* How long a delete lets a backup copy its sandbox. */
#define BACKUP_PATIENCE_MS (10 * 60 * 1000)
#define FORCED_BACKUP_PATIENCE_MS 60000

json_t *sandbox_new_record(const json_t *request, json_t *machine)
{
    return json_pack("{s:i, s:s, s:O, s:{s:s, s:O*}, s:O*, s:O*}", "format", RECORD_FORMAT,
                     "project", json_get_text(request, "project", DEFAULT_PROJECT), "machine",
                     machine, "identity", "hostname", json_get_text(request, "hostname", "berth"),
                     "env", json_object_get(request, "env"), "rules",
                     json_object_get(request, "rules"), "secrets",
                     json_object_get(request, "secrets"));
}

static bool claim_from_pool(const struct node *node, const struct boot_snapshot *boot_snapshot,
                            json_t *arguments, const json_t *record, struct spare_vm *ret)
{
    struct error err = {0};

    while (err.code != ENOSPC && pool_take(boot_snapshot, ret)) {
        if (spare_vm_claim(ret, arguments, record, &err) >= 0)
            return true;
        log_warning("a warm VM was of no use: %s", err.text);
        spare_vm_discard(node, ret);
    }
    return false;
}

static int start_from_template(struct sandbox *sandbox, const json_t *request, struct spare_vm *ret,
                               struct error *err)
{
    const struct node *node = sandbox->node;
    const char *project = json_get_text(request, "project", DEFAULT_PROJECT);
    const char *reference = json_get_text(request, "template", "");
    auto_json json_t *template = NULL;
    auto_json json_t *machine = NULL;

    if (remote_find_template(node, project, reference,
                             strchr(reference, '@') ? FOREVER : TEMPLATE_AGE_MS, &template,
                             err) < 0 ||
        machine_compose(node, project, template, request, &machine, err) < 0 ||
        capacity_admit(sandbox, machine, err) < 0)
        return error_pass(err);

    /* Volumes go into the base's empty drives, which rules out a VM that is running already. */
    const json_t *volumes = json_object_get(request, "volumes");
    struct boot_snapshot boot_snapshot = boot_snapshot_for(project, machine);
    if (json_array_size(volumes) && (boot_snapshot_ensure(node, &boot_snapshot, machine, err) < 0 ||
                                     volumes_attach(node, project, volumes, machine, err) < 0))
        return error_pass(err);

    sandbox->record = sandbox_new_record(request, machine);
    auto_json json_t *arguments = sandbox_start_arguments(node, sandbox->record, "fresh");
    if (!json_array_size(volumes) &&
        claim_from_pool(node, &boot_snapshot, arguments, sandbox->record, ret))
        return 0;
    if (spare_vm_make(node, ret, err) < 0)
        return error_pass(err);
    return boot_snapshot_restore(node, project, ret, arguments, sandbox->record, err);
}

static int start_from_snapshot(struct sandbox *sandbox, const json_t *request, struct spare_vm *ret,
                               struct error *err)
{
    auto_json json_t *manifest = NULL;
    struct uuid id;

    if (request_id(request, "snapshot", &id, err) < 0)
        return error_pass(err);
    auto_free char *path = text_format(SNAPSHOTS_FOLDER "/%s", id.text);
    if (remote_need_snapshot(sandbox->node, path, err) < 0 ||
        snapshot_check(sandbox->node->dir, path, &manifest, err) < 0)
        return error_pass(err);
    pins_add(manifest);
    if (machine_fit_to_host(sandbox->node, json_object_get(manifest, "machine"), err) < 0 ||
        volumes_check_unchanged(sandbox->node, json_object_get(manifest, "machine"), err) < 0 ||
        capacity_admit(sandbox, json_object_get(manifest, "machine"), err) < 0)
        return error_pass(err);

    sandbox->record = sandbox_new_record(request, json_object_get(manifest, "machine"));
    auto_json json_t *arguments =
        sandbox_start_arguments(sandbox->node, sandbox->record, "branched");
    if (spare_vm_make(sandbox->node, ret, err) < 0)
        return error_pass(err);
    return spare_vm_restore(sandbox->node, ret, path, arguments, sandbox->record, err);
}

/* The rename is the one step that makes a slot a sandbox. */
static int commit(struct sandbox *sandbox, struct spare_vm *spare_vm, struct error *err)
{
    const struct node *node = sandbox->node;
    struct error ignored;

    if (renameat(node->pool_dir, spare_vm->name.text, node->sandboxes_dir, sandbox->id.text) < 0)
        return error_set(err, errno, "create the sandbox's folder");
    if (file_sync(node->sandboxes_dir, ".", err) < 0) {
        keeper_dismiss(spare_vm->dir, &spare_vm->keeper);
        (void)tree_remove(node->sandboxes_dir, sandbox->id.text, &ignored);
        return error_pass(err);
    }
    close_fd(&sandbox->dir);
    sandbox->dir = take_fd(&spare_vm->dir);
    sandbox_go_live(sandbox, take_fd(&spare_vm->keeper), STATE_RUNNING);
    return 0;
}

static int create_sandbox(void *context, struct call *call, struct error *err)
{
    struct spare_vm spare_vm = NO_SPARE_VM;
    struct uuid id;

    if (request_id(call->request, "sandbox", &id, err) < 0)
        return error_pass(err);
    auto_sandbox struct sandbox *sandbox = sandbox_acquire(context, &id);
    if (sandbox->state != STATE_ABSENT) {
        if (sandbox_load_record(sandbox, err) < 0 || sandbox_run(sandbox, err) < 0)
            return error_pass(err);
        call->result = sandbox_status(sandbox);
        return 0;
    }

    bool is_fork = json_object_get(call->request, "snapshot") != NULL;
    if ((is_fork ? start_from_snapshot : start_from_template)(sandbox, call->request, &spare_vm,
                                                              err) < 0 ||
        commit(sandbox, &spare_vm, err) < 0) {
        spare_vm_discard(context, &spare_vm);
        capacity_release(sandbox);
        return error_pass(err);
    }
    call->result = sandbox_status(sandbox);
    int result = call_reply(call, err);
    pool_refill();
    return result;
}

/* What a guest wrote to a volume outlives it, so it gets the chance to sync. */
static void flush_volumes(const struct node *node, const struct uuid *id)
{
    auto_json json_t *record = NULL;
    struct error ignored;
    auto_fd int dir = folder_open(node->sandboxes_dir, id->text, &ignored);

    if (dir >= 0 && json_read_file(dir, SANDBOX_RECORD, RECORD_FORMAT, &record, &ignored) == 0 &&
        machine_has_writable_volume(json_object_get(record, "machine")))
        (void)keeper_call_within(dir, "vm.stop", NULL, NULL, FLUSH_TIMEOUT_MS, &ignored);
}

/* Without its record the sandbox is gone, even if the node dies next. Nothing needs room. */
static int remove_record(const struct node *node, const struct uuid *id, struct error *err)
{
    auto_free char *record = text_format("%s/" SANDBOX_RECORD, id->text);

    return tree_remove(node->sandboxes_dir, record, err);
}

/* Control may have brought the sandbox back here since it decided that this copy is a leftover, so
 * the check and the removal happen under one hold. */
static int remove_record_at(const struct node *node, const struct uuid *id, const json_t *revision,
                            struct error *err)
{
    auto_sandbox struct sandbox *sandbox = sandbox_acquire(node, id);
    auto_json json_t *status = sandbox_status(sandbox);

    if (status && !json_equal(json_object_get(status, "revision"), revision))
        return error_refuse(err, EBUSY, REASON_WRONG_STATE, "the sandbox has changed since");
    return remove_record(node, id, err);
}

static int delete_sandbox(void *context, struct call *call, struct error *err)
{
    const struct node *node = context;
    struct uuid id;

    if (request_id(call->request, "sandbox", &id, err) < 0)
        return error_pass(err);

    const json_t *revision = json_object_get(call->request, "if_revision");
    bool is_forced = json_get_flag(call->request, "force", false);
    staging_save_before_delete(node, &id,
                               is_forced ? FORCED_BACKUP_PATIENCE_MS : BACKUP_PATIENCE_MS);
    if (!is_forced && !revision)
        flush_volumes(node, &id);
    if ((revision ? remove_record_at(node, &id, revision, err) : remove_record(node, &id, err)) < 0)
        return error_pass(err);
    if (is_forced)
        sandbox_kill_keeper(node, &id);
    auto_sandbox struct sandbox *sandbox = sandbox_seize(node, &id);
    if (sandbox->dir >= 0)
        keeper_dismiss(sandbox->dir, &sandbox->keeper);
    capacity_release(sandbox);
    sandbox_publish(sandbox, STATE_ABSENT, "", "");
    return tree_remove(node->sandboxes_dir, id.text, err);
}

const struct call_handler create_calls[] = {
    {CALL_SANDBOX_CREATE, create_sandbox},
    {CALL_SANDBOX_DELETE, delete_sandbox},
    {0},
};
