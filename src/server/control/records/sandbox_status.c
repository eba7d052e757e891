#include "server/control/records/sandbox_status.h"

#include "protocol/condition.h"
#include "protocol/reasons.h"

enum sandbox_state goal_of(enum operation_kind kind)
{
    static const enum sandbox_state goals[] = {
        [OPERATION_CREATE] = SANDBOX_RUNNING,   [OPERATION_PAUSE] = SANDBOX_PAUSED,
        [OPERATION_RESUME] = SANDBOX_RUNNING,   [OPERATION_SUSPEND] = SANDBOX_SUSPENDED,
        [OPERATION_WAKE] = SANDBOX_RUNNING,     [OPERATION_STOP] = SANDBOX_STOPPED,
        [OPERATION_KILL] = SANDBOX_STOPPED,     [OPERATION_START] = SANDBOX_RUNNING,
        [OPERATION_DELETE] = SANDBOX_DELETED,   [OPERATION_RESTORE] = SANDBOX_RUNNING,
        [OPERATION_ROLLBACK] = SANDBOX_RUNNING,
    };

    return goals[kind];
}

static bool is_live(enum sandbox_state state)
{
    return state == SANDBOX_RUNNING || state == SANDBOX_PAUSED;
}

/* An operation that has nothing to do shows no transition. */
static enum sandbox_state transition(enum operation_kind kind, enum sandbox_state from)
{
    enum sandbox_state goal = operation_moves(kind) ? goal_of(kind) : from;

    if (kind == OPERATION_CREATE)
        return SANDBOX_CREATING;
    if (kind == OPERATION_ROLLBACK)
        return SANDBOX_RESTORING;
    if (from == goal)
        return from;
    if (goal == SANDBOX_PAUSED && from == SANDBOX_RUNNING)
        return SANDBOX_PAUSING;
    if (goal == SANDBOX_SUSPENDED && is_live(from))
        return SANDBOX_SUSPENDING;
    if (goal == SANDBOX_STOPPED)
        return SANDBOX_STOPPING;
    if (goal == SANDBOX_RUNNING && from == SANDBOX_PAUSED)
        return SANDBOX_RESUMING;
    if (goal == SANDBOX_RUNNING && from == SANDBOX_SUSPENDED)
        return SANDBOX_RESTORING;
    return goal == SANDBOX_RUNNING ? SANDBOX_STARTING : from;
}

static enum sandbox_state shown_state(const struct sandbox_status *sandbox_status)
{
    if (sandbox_status->observed == SANDBOX_DELETED)
        return SANDBOX_DELETED;
    if (sandbox_status->desired == SANDBOX_DELETED)
        return SANDBOX_DELETING;
    return sandbox_status->busy ? transition(sandbox_status->activity, sandbox_status->observed)
                                : sandbox_status->observed;
}

int sandbox_status_save(struct store *store, struct sandbox_status *sandbox_status,
                        struct error *err)
{
    sandbox_status->state = shown_state(sandbox_status);
    sandbox_status->holds_vm =
        is_live(sandbox_status->observed) || sandbox_status->observed == SANDBOX_CREATING ||
        sandbox_status->state == SANDBOX_STARTING || sandbox_status->state == SANDBOX_RESTORING;
    return store_put_sandbox_status(store, sandbox_status, err);
}

void sandbox_status_explain(struct sandbox_status *sandbox_status, const char *reason,
                            const char *message)
{
    text_set(sandbox_status->reason, sizeof(sandbox_status->reason), reason);
    text_set(sandbox_status->message, sizeof(sandbox_status->message), message);
}

static bool node_can_report(enum sandbox_state state)
{
    return is_live(state) || state == SANDBOX_SUSPENDED || state == SANDBOX_STOPPED ||
           state == SANDBOX_FAILED;
}

bool sandbox_status_observe(struct sandbox_status *sandbox_status, const json_t *status)
{
    int64_t revision = json_get_integer(status, "revision", 0);
    const char *reason = json_get_text(status, "reason", "");
    enum sandbox_state state;

    if (sandbox_status->observed == SANDBOX_DELETED || revision <= sandbox_status->revision ||
        !sandbox_state_parse(json_get_text(status, "state", NULL), &state) ||
        !node_can_report(state))
        return false;

    /* The node does not know why a sandbox was restarted, so its silence erases nothing. */
    bool goes_on = text_equal(sandbox_status->reason, REASON_RECOVERED) && state == SANDBOX_RUNNING;
    if ((state != sandbox_status->observed && !goes_on) || *reason ||
        condition_message(sandbox_status->reason))
        sandbox_status_explain(sandbox_status, reason, json_get_text(status, "message", ""));
    sandbox_status->observed = state;
    sandbox_status->revision = revision;
    text_set(sandbox_status->vmm, sizeof(sandbox_status->vmm), json_get_text(status, "vmm", ""));
    text_set(sandbox_status->accel, sizeof(sandbox_status->accel),
             json_get_text(status, "accel", ""));
    return true;
}

void sandbox_status_arrive(struct sandbox_status *sandbox_status, const json_t *status)
{
    struct sandbox_status before = *sandbox_status;

    sandbox_status->revision = 0;
    sandbox_status_observe(sandbox_status, status);
    sandbox_status_explain(sandbox_status, before.reason, before.message);
}

void sandbox_status_lose(struct sandbox_status *sandbox_status)
{
    if (sandbox_status->observed == SANDBOX_DELETED)
        return;
    /* A create that failed has the better explanation. */
    if (sandbox_status->revision != INT64_MAX)
        sandbox_status_explain(
            sandbox_status, "sandbox_lost",
            "the node no longer has this sandbox's files; restore them or delete it");
    sandbox_status->observed = SANDBOX_FAILED;
    sandbox_status->revision = INT64_MAX;
}

bool sandbox_status_needs_restart(const struct sandbox_status *sandbox_status)
{
    return sandbox_status->desired == SANDBOX_RUNNING &&
           sandbox_status->observed == SANDBOX_STOPPED &&
           text_equal(sandbox_status->reason, REASON_VM_LOST);
}

bool sandbox_status_is_evicted(const struct sandbox_status *sandbox_status)
{
    return sandbox_status->desired == SANDBOX_RUNNING &&
           (sandbox_status->observed == SANDBOX_SUSPENDED ||
            sandbox_status->observed == SANDBOX_PAUSED) &&
           eviction_message(sandbox_status->reason);
}
