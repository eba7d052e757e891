/* The calls that move an existing sandbox between states. */
#include <stdio.h>

#include "lib/base/copy.h"
#include "lib/base/log.h"
#include "lib/snapshot/snapshot.h"
#include "node/admin/staging.h"
#include "node/calls.h"
#include "node/pool/capacity.h"
#include "node/pool/machine.h"
#include "node/pool/startup.h"
#include "node/sandbox/settle.h"
#include "protocol/condition.h"
#include "protocol/reasons.h"

/* How often a step is made again when its keeper is killed under it. */
#define ATTEMPTS 3

static int refuse_in_state(const struct sandbox *sandbox, const char *action, struct error *err)
{
    return error_refuse(err, EBUSY, REASON_WRONG_STATE,
                        "cannot %s a sandbox that is %s; start it first", action,
                        state_word(sandbox->state));
}

static int call_and_settle(struct sandbox *sandbox, const char *call, json_t *arguments,
                           struct error *err)
{
    int result = keeper_call(sandbox->dir, call, arguments, NULL, err);

    sandbox_settle(sandbox);
    return result;
}

static int start_keeper(struct sandbox *sandbox, json_t *machine, const char *history,
                        const char *restore, struct error *err)
{
    if (!json_equal(machine, sandbox_machine(sandbox))) {
        json_object_set(sandbox->record, "machine", machine);
        if (sandbox_save_record(sandbox, err) < 0)
            return error_pass(err);
    }
    auto_json json_t *arguments = sandbox_start_arguments(sandbox->node, sandbox->record, history);
    if (restore)
        json_object_set_new(arguments, "restore", json_string(restore));
    if (capacity_admit(sandbox, machine, err) < 0)
        return error_pass(err);

    int keeper = tree_remove(sandbox->dir, SANDBOX_ENDED, err);
    if (keeper >= 0)
        keeper = keeper_start(sandbox->node, sandbox->dir, arguments, err);
    if (keeper >= 0) {
        sandbox_go_live(sandbox, keeper, STATE_RUNNING);
        return 0;
    }
    /* So that a guest that cannot boot is not taken for a lost one, and booted without end. */
    if (!restore && !error_is(err, REASON_DISCONNECTED) && !error_is(err, REASON_FENCED)) {
        struct error ignored;
        (void)record_end(sandbox->dir, "failed", "guest_fault", err->text, &ignored);
    }
    sandbox_settle(sandbox);
    return error_pass(err);
}

/* With today's VMM, kernel and agent: only the memory needs the old ones. */
static int boot_from_disk(struct sandbox *sandbox, struct error *err)
{
    const json_t *old = sandbox_machine(sandbox);
    auto_json json_t *machine = NULL;

    /* A new guest knows no synthetic address, and a power cut may have torn their table. */
    if (tree_remove(sandbox->dir, NETWORK_NAMES_FILE, err) < 0 ||
        machine_compose(sandbox->node, json_get_text(sandbox->record, "project", ""),
                        json_object_get(old, "template"), old, &machine, err) < 0)
        return error_pass(err);
    (void)json_object_set(machine, "volumes", json_object_get(old, "volumes"));
    if (start_keeper(sandbox, machine, "fresh", NULL, err) < 0)
        return error_pass(err);
    /* Its owner must be able to get in, and mend what keeps the command from starting. */
    if (startup_run(sandbox->dir, json_object_get(machine, "template"), false, err) < 0)
        log_warning("sandbox %s: %s", sandbox->id.text, err->text);
    return 0;
}

static int restore_saved(struct sandbox *sandbox, struct error *err)
{
    bool rolled_back = file_exists(sandbox->dir, SANDBOX_SAVED "/" ROLLBACK_MARK);
    auto_json json_t *manifest = NULL;

    if (snapshot_check(sandbox->dir, SANDBOX_SAVED, &manifest, err) < 0)
        return error_wrap(err,
                          "the memory of sandbox %s cannot be restored, but `berth wake --cold` "
                          "starts it from its disk",
                          sandbox->id.text);
    if (machine_fit_to_host(sandbox->node, json_object_get(manifest, "machine"), err) < 0)
        return error_pass(err);
    /* The copy that was made durable with the memory. */
    if (file_copy(sandbox->dir, SANDBOX_SAVED "/" NETWORK_NAMES_FILE, sandbox->dir,
                  NETWORK_NAMES_FILE, err) < 0)
        return error_pass(err);
    if (start_keeper(sandbox, json_object_get(manifest, "machine"),
                     rolled_back ? "branched" : "continued", SANDBOX_SAVED, err) == 0)
        return 0;
    if (sandbox->state != STATE_SUSPENDED || err->code == EAGAIN)
        return error_pass(err);
    return error_wrap(err, "the sandbox did not wake; its memory is kept, and `berth wake --cold` "
                           "starts it from its disk instead");
}

int sandbox_run(struct sandbox *sandbox, struct error *err)
{
    switch (sandbox->state) {
    case STATE_RUNNING:
        return 0;
    case STATE_PAUSED:
        return call_and_settle(sandbox, "vm.resume", NULL, err);
    case STATE_SUSPENDED:
        return restore_saved(sandbox, err);
    default:
        return boot_from_disk(sandbox, err);
    }
}

static int start_step(struct sandbox *sandbox, const json_t *request, struct error *err)
{
    return sandbox_run(sandbox, err);
}

static int pause_step(struct sandbox *sandbox, const json_t *request, struct error *err)
{
    if (!sandbox_is_live(sandbox))
        return refuse_in_state(sandbox, "pause", err);
    return call_and_settle(sandbox, "vm.pause", NULL, err);
}

static int suspend_for(struct sandbox *sandbox, const char *reason, struct error *err)
{
    /* A guest that is asked to sync first would go on taking memory meanwhile. */
    auto_json json_t *arguments =
        json_pack("{sb ss*}", "hurry", text_equal(reason, EVICTED_BY_PRESSURE), "displaced",
                  eviction_message(reason) ? reason : NULL);
    int result = keeper_call(sandbox->dir, "vm.suspend", arguments, NULL, err);
    struct error ignored;

    /* A keeper from before an upgrade may not have. */
    if (result >= 0 && eviction_message(reason) &&
        !file_exists(sandbox->dir, SANDBOX_SAVED "/" EVICTED_MARK))
        (void)file_replace(sandbox->dir, SANDBOX_SAVED "/" EVICTED_MARK, bytes_of_text(reason),
                           0600, SURVIVES_POWER_CUT, &ignored);
    sandbox_settle(sandbox);
    return result;
}

static int suspend_step(struct sandbox *sandbox, const json_t *request, struct error *err)
{
    const char *cause = json_get_text(request, "cause", NULL);

    if (sandbox_is_live(sandbox))
        return suspend_for(sandbox, cause, err);
    if (sandbox->state != STATE_SUSPENDED)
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

    /* With nowhere to write its memory, it can at least be kept from taking more. */
    if (result < 0 && sandbox->state == STATE_RUNNING && text_equal(reason, EVICTED_BY_PRESSURE) &&
        keeper_call(sandbox->dir, "vm.pause", NULL, NULL, &ignored) >= 0)
        sandbox_publish(sandbox, STATE_PAUSED, reason, eviction_message(reason));
    return result;
}

static int stop_step(struct sandbox *sandbox, const json_t *request, struct error *err)
{
    if (sandbox_is_live(sandbox) && !json_get_flag(request, "kill", false) &&
        (sandbox->keeper < 0 ? error_disk_full(err)
                             : keeper_call(sandbox->dir, "vm.stop", NULL, NULL, err)) < 0 &&
        text_equal(err->reason, CONDITION_DISK_FULL))
        return error_pass(err);
    keeper_dismiss(sandbox->dir, &sandbox->keeper);

    /* The memory goes first, which on a full disk makes room for the rest. */
    int result = tree_remove(sandbox->dir, SANDBOX_SPENT, err);
    if (result >= 0 && renameat(sandbox->dir, SANDBOX_SAVED, sandbox->dir, SANDBOX_SPENT) < 0 &&
        errno != ENOENT)
        result = error_set(err, errno, "drop the saved memory");
    if (result >= 0 && (tree_remove(sandbox->dir, SANDBOX_SPENT, err) < 0 ||
                        file_sync(sandbox->dir, SANDBOX_DISK, err) < 0 ||
                        record_end(sandbox->dir, "stopped", "", "", err) < 0))
        result = error_pass(err);
    sandbox_settle(sandbox);
    return result;
}

static int wake_step(struct sandbox *sandbox, const json_t *request, struct error *err)
{
    if (json_get_flag(request, "cold", false) && sandbox->state != STATE_RUNNING) {
        if (stop_step(sandbox, NULL, err) < 0)
            return error_pass(err);
    } else if (!sandbox_is_live(sandbox) && sandbox->state != STATE_SUSPENDED) {
        return refuse_in_state(sandbox, "wake", err);
    }
    if (sandbox->state == STATE_PAUSED &&
        text_equal(json_get_text(request, "cause", NULL), CAUSE_RETURN) &&
        capacity_check_host(err) < 0)
        return error_pass(err);
    return sandbox_run(sandbox, err);
}

/* Enforced before it is saved, so that a full disk cannot keep a secret from being revoked. */
static int set_policy_step(struct sandbox *sandbox, const json_t *request, struct error *err)
{
    (void)json_object_set(sandbox->record, "rules", json_object_get(request, "rules"));
    (void)json_object_set(sandbox->record, "secrets", json_object_get(request, "secrets"));
    if (sandbox_is_live(sandbox) && sandbox_enforce_policy(sandbox, err) < 0) {
        sandbox_settle(sandbox);
        return error_pass(err);
    }
    return sandbox_save_record(sandbox, err);
}

/* Control names the secrets in each call that may start a VM, in case it could not before. */
static int renew_secrets(struct sandbox *sandbox, const json_t *request, struct error *err)
{
    json_t *secrets = json_object_get(request, "secrets");

    if (!secrets || sandbox_is_live(sandbox) ||
        json_equal(secrets, json_object_get(sandbox->record, "secrets")))
        return 0;
    json_object_set(sandbox->record, "secrets", secrets);
    return sandbox_save_record(sandbox, err);
}

int run_step(const struct node *node, struct call *call, step_function *step, struct error *err)
{
    auto_sandbox struct sandbox *sandbox = NULL;

    if (sandbox_acquire_existing(node, call->request, &sandbox, err) < 0)
        return error_pass(err);
    if (sandbox->keeper >= 0 && keeper_has_exited(sandbox->keeper))
        sandbox_settle(sandbox);
    staging_save_sandbox(sandbox);
    if (renew_secrets(sandbox, call->request, err) < 0)
        return error_pass(err);
    for (int attempt = 1; step(sandbox, call->request, err) < 0; attempt++) {
        if (attempt == ATTEMPTS || !error_is(err, REASON_DISCONNECTED))
            return error_pass(err);
    }
    call->result = sandbox_status(sandbox);
    if (call_reply(call, err) < 0)
        return error_pass(err);
    /* Freeing a large file takes a while, so it comes after the reply. */
    return tree_remove(sandbox->dir, SANDBOX_SPENT, err);
}

static int pause_call(void *node, struct call *call, struct error *err)
{
    return run_step(node, call, pause_step, err);
}

static int suspend_call(void *node, struct call *call, struct error *err)
{
    return run_step(node, call, suspend_step, err);
}

static int wake_call(void *node, struct call *call, struct error *err)
{
    return run_step(node, call, wake_step, err);
}

static int stop_call(void *node, struct call *call, struct error *err)
{
    return run_step(node, call, stop_step, err);
}

static int start_call(void *node, struct call *call, struct error *err)
{
    return run_step(node, call, start_step, err);
}

static int set_policy_call(void *node, struct call *call, struct error *err)
{
    return run_step(node, call, set_policy_step, err);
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
