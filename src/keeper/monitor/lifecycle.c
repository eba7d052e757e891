#include "keeper/monitor/lifecycle.h"

#include "keeper/monitor/disk_guard.h"
#include "keeper/monitor/ending.h"
#include "keeper/monitor/fence.h"
#include "keeper/monitor/freeze.h"
#include "keeper/monitor/guest.h"
#include "keeper/monitor/saved.h"
#include "keeper/monitor/stats.h"
#include "lib/base/copy.h"
#include "lib/base/log.h"
#include "lib/base/tree.h"
#include "lib/snapshot/snapshot.h"
#include "protocol/condition.h"
#include "protocol/reasons.h"

static int report_status(void *context, struct call *call, struct error *err)
{
    struct keeper *keeper = context;

    call_set_result(call, vm_status_message(&(struct vm_status){keeper->state == KEEPER_PAUSED}));
    return 0;
}

static int set_policy(void *context, struct call *call, struct error *err)
{
    struct keeper *keeper = context;
    struct vm_policy request = {0};

    if (call_decode(call, vm_policy_target(&request), err) < 0)
        return error_pass(err);
    if (keeper_apply_policy(keeper, &request, err) < 0)
        return error_pass(err);
    /* The policy holds even if the guest does not answer. */
    if (keeper->placeholders_are_new && keeper->state == KEEPER_RUNNING &&
        !keeper_is_frozen(keeper) && !fence_has_halted() && guest_prepare(keeper, NULL, err) < 0)
        log_warning("%s", err->text);
    return 0;
}

/* The guest learns who it is while the reply travels to the client. Later calls wait for that. */
static int claim(void *context, struct call *call, struct error *err)
{
    struct keeper *keeper = context;
    struct vm_start request = {0};

    if (call_decode(call, vm_start_target(&request), err) < 0)
        return error_pass(err);
    if (keeper->claimed)
        return error_refuse(err, EBUSY, REASON_WRONG_STATE, "this VM already belongs to a sandbox");
    if (keeper->waits_for_disk)
        return error_disk_full(err);
    keeper->claimed = true;
    if (fence_admit(err) < 0 || worker_check_link(keeper->worker, err) < 0 ||
        keeper_apply_policy(keeper, &request.network, err) < 0)
        return error_pass(err);
    keeper_set_state(keeper, KEEPER_STARTING);
    (void)call_reply(call, err);
    if (guest_prepare(keeper, request.identity, err) < 0) {
        /* The sandbox has done nothing yet, so a boot from its disk loses nothing. */
        keeper_record_end(keeper, ENDED_STOPPED, REASON_VM_LOST, err->text);
        keeper_end(keeper);
        return error_pass(err);
    }
    keeper_set_state(keeper, KEEPER_RUNNING);
    return 0;
}

static int pause_vm(void *context, struct call *call, struct error *err)
{
    struct keeper *keeper = context;

    if (keeper->state == KEEPER_PAUSED)
        return 0;
    /* A paused guest cannot sync, and may be suspended or stopped next. */
    if (guest_sync(keeper, false, err) < 0 ||
        file_replace(keeper->dir, PAUSED_MARK, bytes_of_text(""), 0600, SURVIVES_CRASH, err) < 0)
        return error_pass(err);
    if (guest_freeze(keeper, err) < 0) {
        (void)unlinkat(keeper->dir, PAUSED_MARK, 0);
        return error_pass(err);
    }
    keeper->is_fenced = false;
    keeper_set_state(keeper, KEEPER_PAUSED);
    return 0;
}

static int resume_vm(void *context, struct call *call, struct error *err)
{
    struct keeper *keeper = context;

    if (keeper->state != KEEPER_PAUSED)
        return 0;
    if (fence_admit(err) < 0 || tree_remove(keeper->dir, PAUSED_MARK, err) < 0 ||
        guest_thaw_or_fail(keeper, err) < 0)
        return error_pass(err);
    keeper_set_state(keeper, KEEPER_RUNNING);
    return 0;
}

static int freeze_for_save(struct keeper *keeper, bool hurries, struct error *err)
{
    if (keeper->state == KEEPER_PAUSED)
        return 0;
    if (!hurries && guest_sync(keeper, false, err) < 0)
        return error_pass(err);
    return guest_freeze(keeper, err);
}

/* Puts the guest back as it was before freeze_for_save, and passes on the save's result. */
static int go_on_after_save(struct keeper *keeper, int result, struct error *err)
{
    struct error ignored;

    if (result < 0)
        (void)tree_remove(keeper->dir, SANDBOX_DRAFT, &ignored);
    if (keeper->state == KEEPER_RUNNING && guest_thaw_or_fail(keeper, err) < 0)
        return error_pass(err);
    return result;
}

/* Leaves the files in SANDBOX_DRAFT for the node to commit, so the guest waits for no sync. */
static int snapshot_vm(void *context, struct call *call, struct error *err)
{
    struct keeper *keeper = context;
    struct vm_snapshot request = {0};

    if (call_decode(call, vm_snapshot_target(&request), err) < 0)
        return error_pass(err);

    auto_fd int draft = snapshot_draft(keeper->dir, SANDBOX_DRAFT, err);
    if (draft < 0)
        return error_pass(err);
    auto_fd int ahead = disk_guard_save_ahead(keeper, draft);
    if (freeze_for_save(keeper, false, err) < 0) {
        (void)tree_remove(keeper->dir, SANDBOX_DRAFT, &(struct error){0});
        return error_pass(err);
    }
    int result = saved_write_draft(keeper, draft, ahead, err);
    if (result >= 0)
        result =
            file_copy(keeper->dir, SANDBOX_DISK, keeper->dir, SANDBOX_DRAFT "/" SNAPSHOT_DISK, err);
    FOR_EACH (companion, request.companions) {
        const char *to = arena_format(&call->arena, SANDBOX_DRAFT "/%s", companion->name);

        if (result >= 0)
            result = tree_copy(keeper->dir, companion->path, keeper->dir, to, false, err);
    }
    return go_on_after_save(keeper, result, err);
}

/* As snapshot_vm, without the memory. */
static int copy_disk(void *context, struct call *call, struct error *err)
{
    struct keeper *keeper = context;
    struct vm_copy_disk request = {0};

    if (call_decode(call, vm_copy_disk_target(&request), err) < 0)
        return error_pass(err);
    if ((request.end_processes && guest_sync(keeper, true, err) < 0) ||
        freeze_for_save(keeper, false, err) < 0)
        return error_pass(err);
    auto_fd int draft = snapshot_draft(keeper->dir, SANDBOX_DRAFT, err);
    return go_on_after_save(
        keeper, draft < 0 ? draft : file_copy(keeper->dir, SANDBOX_DISK, draft, SNAPSHOT_DISK, err),
        err);
}

static int suspend_vm(void *context, struct call *call, struct error *err)
{
    struct keeper *keeper = context;
    struct vm_suspend request = {0};

    if (call_decode(call, vm_suspend_target(&request), err) < 0)
        return error_pass(err);
    /* What a guest that waits for room has yet to write is saved with its memory. */
    if (freeze_for_save(keeper, request.hurry, err) < 0 && !keeper->waits_for_disk)
        return error_pass(err);
    if (saved_write(keeper, (struct saved_marks){request.evicted}, err) < 0)
        return go_on_after_save(keeper, error_pass(err), err);
    keeper_end(keeper);
    return 0;
}

static int stop_vm(void *context, struct call *call, struct error *err)
{
    struct keeper *keeper = context;
    struct vm_stop request = {0};

    if (call_decode(call, vm_stop_target(&request), err) < 0)
        return error_pass(err);
    if (keeper->state == KEEPER_RUNNING && !request.kill && guest_sync(keeper, true, err) < 0)
        return error_wrap(err, "a stop would lose what the guest has yet to write, so make room or "
                               "add --kill");
    keeper_end(keeper);
    return 0;
}

const struct call_handler lifecycle_calls[] = {
    {CALL_VM_STATUS, report_status},
    {CALL_VM_CLAIM, claim},
    {CALL_VM_SET_POLICY, set_policy},
    {CALL_VM_PAUSE, pause_vm},
    {CALL_VM_RESUME, resume_vm},
    {CALL_VM_SNAPSHOT, snapshot_vm},
    {CALL_VM_SUSPEND, suspend_vm},
    {CALL_VM_STOP, stop_vm},
    {CALL_VM_COPY_DISK, copy_disk},
    {CALL_SANDBOX_STATS, keeper_report_stats},
    {0},
};
