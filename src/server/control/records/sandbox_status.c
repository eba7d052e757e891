#include "server/control/records/sandbox_status.h"

#include "protocol/condition.h"
#include "protocol/reasons.h"

enum sandbox_state operation_goal(enum operation_kind kind)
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
    enum sandbox_state goal = operation_moves(kind) ? operation_goal(kind) : from;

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

static enum sandbox_state shown_state(const struct sandbox_status *status)
{
    if (status->observed == SANDBOX_DELETED)
        return SANDBOX_DELETED;
    if (status->desired == SANDBOX_DELETED)
        return SANDBOX_DELETING;
    return status->busy ? transition(status->activity, status->observed) : status->observed;
}

int sandbox_status_save(struct store *store, struct sandbox_status *status, struct error *err)
{
    status->state = shown_state(status);
    status->holds_vm = is_live(status->observed) || status->observed == SANDBOX_CREATING ||
                       status->state == SANDBOX_STARTING || status->state == SANDBOX_RESTORING;
    return store_put_sandbox_status(store, status, err);
}

void sandbox_status_explain(struct sandbox_status *status, const char *reason, const char *message)
{
    text_set(status->reason, sizeof(status->reason), reason);
    text_set(status->message, sizeof(status->message), message);
}

static bool node_can_report(enum sandbox_state state)
{
    return is_live(state) || state == SANDBOX_SUSPENDED || state == SANDBOX_STOPPED ||
           state == SANDBOX_FAILED;
}

bool sandbox_status_observe(struct sandbox_status *status, const json_t *report)
{
    int64_t revision = json_get_integer(report, "revision", 0);
    const char *reason = json_get_text(report, "reason", "");
    enum sandbox_state state;

    if (status->observed == SANDBOX_DELETED || revision <= status->revision ||
        !sandbox_state_parse(json_get_text(report, "state", NULL), &state) ||
        !node_can_report(state))
        return false;

    /* The node does not know why a sandbox was restarted, so its silence erases nothing. */
    bool goes_on = text_equal(status->reason, REASON_RECOVERED) && state == SANDBOX_RUNNING;
    if ((state != status->observed && !goes_on) || *reason || condition_message(status->reason))
        sandbox_status_explain(status, reason, json_get_text(report, "message", ""));
    status->observed = state;
    status->revision = revision;
    text_set(status->vmm, sizeof(status->vmm), json_get_text(report, "vmm", ""));
    text_set(status->accel, sizeof(status->accel), json_get_text(report, "accel", ""));
    return true;
}

void sandbox_status_arrive(struct sandbox_status *status, const json_t *report)
{
    struct sandbox_status before = *status;

    status->revision = 0;
    sandbox_status_observe(status, report);
    sandbox_status_explain(status, before.reason, before.message);
}

void sandbox_status_lose(struct sandbox_status *status)
{
    if (status->observed == SANDBOX_DELETED)
        return;
    /* A create that failed has the better explanation. */
    if (status->revision != INT64_MAX)
        sandbox_status_explain(
            status, "sandbox_lost",
            "the node no longer has this sandbox's files; restore them or delete it");
    status->observed = SANDBOX_FAILED;
    status->revision = INT64_MAX;
}

bool sandbox_status_needs_restart(const struct sandbox_status *status)
{
    return status->desired == SANDBOX_RUNNING && status->observed == SANDBOX_STOPPED &&
           text_equal(status->reason, REASON_VM_LOST);
}

bool sandbox_status_is_evicted(const struct sandbox_status *status)
{
    return status->desired == SANDBOX_RUNNING &&
           (status->observed == SANDBOX_SUSPENDED || status->observed == SANDBOX_PAUSED) &&
           eviction_message(status->reason);
}
