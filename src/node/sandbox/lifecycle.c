#include "node/sandbox/lifecycle.h"

#include <stdio.h>

#include "lib/base/copy.h"
#include "lib/base/log.h"
#include "lib/snapshot/snapshot.h"
#include "node/admin/staging.h"
#include "node/handlers.h"
#include "node/pool/machine.h"
#include "node/pool/startup.h"
#include "node/sandbox/settle.h"
#include "protocol/condition.h"
#include "protocol/eviction.h"
#include "protocol/keeper/ended.h"

/* How often a step is tried if its keeper keeps dying. */
#define ATTEMPTS 3

static int refuse_in_state(const struct sandbox *sandbox, const char *action, struct error *err)
{
    return error_refuse(err, EBUSY, REASON_WRONG_STATE,
                        "cannot %s a sandbox that is %s; start it first", action,
                        sandbox_state_name(sandbox->state));
}

static int call_and_settle(struct sandbox *sandbox, struct rpc rpc, struct error *err)
{
    int result = keeper_call(sandbox->dir, rpc, err);

    sandbox_settle(sandbox);
    return result;
}

/* The machine goes into the record, so what it points to must be in the sandbox's arena. */
static int start_keeper(struct sandbox *sandbox, const struct machine *machine,
                        enum guest_history history, const char *restore, struct error *err)
{
    if (!message_equal(machine_message(machine), machine_message(&sandbox->record->machine))) {
        sandbox->record->machine = *machine;
        if (sandbox_save_record(sandbox, err) < 0)
            return error_pass(err);
    }
    if (capacity_admit(sandbox->node, &sandbox->share, machine, err) < 0)
        return error_pass(err);

    struct vm_start request =
        sandbox_start_request(sandbox->node, sandbox->record, history, &sandbox->arena);
    request.restore = restore;
    int keeper = tree_remove(sandbox->dir, SANDBOX_ENDED, err);
    if (keeper >= 0)
        keeper = keeper_start(sandbox->node, sandbox->dir, &request, err);
    if (keeper >= 0) {
        sandbox_go_live(sandbox, keeper, SANDBOX_RUNNING);
        return 0;
    }
    /* Without this mark, control would take a guest that cannot boot for a lost VM, and would boot
     * it again and again. */
    if (!restore && !error_is(err, REASON_DISCONNECTED) && !error_is(err, REASON_FENCED)) {
        struct sandbox_end end = {ENDED_FAILED, REASON_GUEST_FAULT, err->text};
        (void)sandbox_end_write(sandbox->dir, &end, &(struct error){0});
    }
    sandbox_settle(sandbox);
    return error_pass(err);
}

/* It boots with the present VMM, kernel and agent, since only saved memory needs the old ones. */
static int boot_from_disk(struct sandbox *sandbox, struct error *err)
{
    const struct machine *old = &sandbox->record->machine;
    struct machine machine = {0};

    /* A new guest knows no synthetic address, and a power cut may have torn their table. */
    if (tree_remove(sandbox->dir, NETWORK_NAMES_FILE, err) < 0 ||
        machine_compose(sandbox->node, sandbox->record->project, &old->template, old->size,
                        &sandbox->arena, &machine, err) < 0)
        return error_pass(err);
    machine.volumes = old->volumes;
    if (start_keeper(sandbox, &machine, HISTORY_FRESH, NULL, err) < 0)
        return error_pass(err);
    /* The sandbox runs even if its start command fails, so that its owner can get in and mend it.
     */
    if (startup_run(sandbox->dir, &machine.template, false, err) < 0)
        log_warning("sandbox %s: %s", sandbox->id.text, err->text);
    return 0;
}

static int restore_saved(struct sandbox *sandbox, struct error *err)
{
    bool rolled_back = file_exists(sandbox->dir, SANDBOX_SAVED "/" ROLLBACK_MARK);
    struct snapshot_manifest manifest = {0};

    if (snapshot_check(sandbox->dir, SANDBOX_SAVED, &sandbox->arena, &manifest, err) < 0)
        return error_wrap(err,
                          "the memory of sandbox %s cannot be restored, but `berth wake --cold` "
                          "starts it from its disk",
                          sandbox->id.text);
    if (machine_fit_to_host(sandbox->node, &manifest.machine, err) < 0)
        return error_pass(err);
    /* The saved table of names is the one that is durable and that fits the memory. */
    if (file_copy(sandbox->dir, SANDBOX_SAVED "/" NETWORK_NAMES_FILE, sandbox->dir,
                  NETWORK_NAMES_FILE, err) < 0)
        return error_pass(err);
    if (start_keeper(sandbox, &manifest.machine, rolled_back ? HISTORY_BRANCHED : HISTORY_CONTINUED,
                     SANDBOX_SAVED, err) == 0)
        return 0;
    if (sandbox->state != SANDBOX_SUSPENDED || err->code == EAGAIN)
        return error_pass(err);
    return error_wrap(err, "the sandbox did not wake; its memory is kept, and `berth wake --cold` "
                           "starts it from its disk instead");
}

int sandbox_run(struct sandbox *sandbox, struct error *err)
{
    switch (sandbox->state) {
    case SANDBOX_RUNNING:
        return 0;
    case SANDBOX_PAUSED:
        return call_and_settle(sandbox, rpc_vm_resume(NULL, NULL, NULL), err);
    case SANDBOX_SUSPENDED:
        return restore_saved(sandbox, err);
    default:
        return boot_from_disk(sandbox, err);
    }
}

static int start_step(struct sandbox *sandbox, const struct lifecycle_request *request,
                      struct error *err)
{
    return sandbox_run(sandbox, err);
}

static int pause_step(struct sandbox *sandbox, const struct lifecycle_request *request,
                      struct error *err)
{
    if (!sandbox_is_live(sandbox))
        return refuse_in_state(sandbox, "pause", err);
    return call_and_settle(sandbox, rpc_vm_pause(NULL, NULL, NULL), err);
}

static int suspend_for(struct sandbox *sandbox, const char *reason, struct error *err)
{
    /* Under memory pressure the guest is not asked to sync, since it would go on growing meanwhile.
     */
    struct vm_suspend request = {.hurry = text_equal(reason, EVICTED_BY_PRESSURE),
                                 .evicted = eviction_message(reason) ? reason : NULL};

    return call_and_settle(sandbox, rpc_vm_suspend(&request, NULL, NULL), err);
}

static int suspend_step(struct sandbox *sandbox, const struct lifecycle_request *request,
                        struct error *err)
{
    const char *cause = request->cause;

    if (sandbox_is_live(sandbox))
        return suspend_for(sandbox, cause, err);
    if (sandbox->state != SANDBOX_SUSPENDED)
        return refuse_in_state(sandbox, "suspend", err);
    if (!eviction_message(cause) && unlinkat(sandbox->dir, SANDBOX_SAVED "/" EVICTED_MARK, 0) == 0)
        sandbox_settle(sandbox);
    return 0;
}

int sandbox_evict(const struct node *node, const struct uuid *id, const char *reason,
                  struct error *err)
{
    struct error ignored;

    auto_sandbox struct sandbox *sandbox = sandbox_acquire(node, id);
    int result = sandbox_is_live(sandbox) ? suspend_for(sandbox, reason, err) : 0;

    /* If its memory cannot be written, a pause at least keeps it from taking more. */
    if (result < 0 && sandbox->state == SANDBOX_RUNNING &&
        text_equal(reason, EVICTED_BY_PRESSURE) &&
        keeper_call(sandbox->dir, rpc_vm_pause(NULL, NULL, NULL), &ignored) >= 0)
        sandbox_publish(sandbox, SANDBOX_PAUSED, reason, eviction_message(reason));
    return result;
}

static int stop_step(struct sandbox *sandbox, const struct lifecycle_request *request,
                     struct error *err)
{
    if (sandbox_is_live(sandbox) && !request->kill &&
        (sandbox->keeper < 0 ? error_disk_full(err)
                             : keeper_call(sandbox->dir, rpc_vm_stop(NULL, NULL, NULL), err)) < 0 &&
        text_equal(err->reason, CONDITION_DISK_FULL))
        return error_pass(err);
    keeper_dismiss(sandbox->dir, &sandbox->keeper);

    /* The memory goes first, which on a full disk makes room for the rest. */
    int result = tree_remove(sandbox->dir, SANDBOX_SPENT, err);
    if (result >= 0 && renameat(sandbox->dir, SANDBOX_SAVED, sandbox->dir, SANDBOX_SPENT) < 0 &&
        errno != ENOENT)
        result = error_set(err, errno, "drop the saved memory");
    if (result >= 0 &&
        (tree_remove(sandbox->dir, SANDBOX_SPENT, err) < 0 ||
         file_sync(sandbox->dir, SANDBOX_DISK, err) < 0 ||
         sandbox_end_write(sandbox->dir, &(struct sandbox_end){ENDED_STOPPED, "", ""}, err) < 0))
        result = error_pass(err);
    sandbox_settle(sandbox);
    return result;
}

static int wake_step(struct sandbox *sandbox, const struct lifecycle_request *request,
                     struct error *err)
{
    if (request->cold && sandbox->state != SANDBOX_RUNNING) {
        if (stop_step(sandbox, &(struct lifecycle_request){0}, err) < 0)
            return error_pass(err);
    } else if (!sandbox_is_live(sandbox) && sandbox->state != SANDBOX_SUSPENDED) {
        return refuse_in_state(sandbox, "wake", err);
    }
    if (sandbox->state == SANDBOX_PAUSED && text_equal(request->cause, CAUSE_RETURN) &&
        capacity_check_host(err) < 0)
        return error_pass(err);
    return sandbox_run(sandbox, err);
}

/* The policy is enforced before it is saved, so a full disk cannot stop a secret's revocation. */
static int set_policy_step(struct sandbox *sandbox, const struct lifecycle_request *request,
                           struct error *err)
{
    if (request->rules.items)
        sandbox->record->rules = request->rules;
    if (request->secrets.items)
        sandbox->record->secrets = request->secrets;
    if (sandbox_is_live(sandbox) && sandbox_enforce_policy(sandbox, err) < 0) {
        sandbox_settle(sandbox);
        return error_pass(err);
    }
    return sandbox_save_record(sandbox, err);
}

/* Each call that may start a VM carries the secrets, in case an earlier change did not arrive. */
static int renew_secrets(struct sandbox *sandbox, const struct lifecycle_request *request,
                         struct error *err)
{
    if (!request->secrets.items || sandbox_is_live(sandbox) ||
        message_equal(sealed_secret_list_message(&request->secrets),
                      sealed_secret_list_message(&sandbox->record->secrets)))
        return 0;
    sandbox->record->secrets = request->secrets;
    return sandbox_save_record(sandbox, err);
}

int lifecycle_serve(const struct node *node, struct call *call, lifecycle_step *step,
                    struct error *err)
{
    auto_sandbox struct sandbox *sandbox = NULL;
    struct lifecycle_request request = {0};

    if (call_decode(call, lifecycle_request_target(&request), err) < 0 ||
        sandbox_acquire_existing(node, &request.sandbox, &sandbox, err) < 0)
        return error_pass(err);
    if (sandbox->keeper >= 0 && keeper_has_exited(sandbox->keeper))
        sandbox_settle(sandbox);
    staging_save_sandbox(sandbox);
    if (renew_secrets(sandbox, &request, err) < 0)
        return error_pass(err);
    for (int attempt = 1; step(sandbox, &request, err) < 0; attempt++) {
        if (attempt == ATTEMPTS || !error_is(err, REASON_DISCONNECTED))
            return error_pass(err);
    }
    call_set_result(call, sandbox_report_message(&sandbox->report));
    if (call_reply(call, err) < 0)
        return error_pass(err);
    /* Freeing a large file takes a while, so it comes after the reply. */
    return tree_remove(sandbox->dir, SANDBOX_SPENT, err);
}

static int pause_call(void *node, struct call *call, struct error *err)
{
    return lifecycle_serve(node, call, pause_step, err);
}

static int suspend_call(void *node, struct call *call, struct error *err)
{
    return lifecycle_serve(node, call, suspend_step, err);
}

static int wake_call(void *node, struct call *call, struct error *err)
{
    return lifecycle_serve(node, call, wake_step, err);
}

static int stop_call(void *node, struct call *call, struct error *err)
{
    return lifecycle_serve(node, call, stop_step, err);
}

static int start_call(void *node, struct call *call, struct error *err)
{
    return lifecycle_serve(node, call, start_step, err);
}

static int set_policy_call(void *node, struct call *call, struct error *err)
{
    return lifecycle_serve(node, call, set_policy_step, err);
}

const struct call_handler lifecycle_calls[] = {
    {CALL_SANDBOX_PAUSE, pause_call},
    {CALL_SANDBOX_SUSPEND, suspend_call},
    {CALL_SANDBOX_WAKE, wake_call},
    {CALL_SANDBOX_STOP, stop_call},
    {CALL_SANDBOX_START, start_call},
    {CALL_SANDBOX_SET_POLICY, set_policy_call},
    {0},
};
