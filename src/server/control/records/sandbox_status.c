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

bool state_is_live(enum sandbox_state state)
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
    if (goal == SANDBOX_SUSPENDED && state_is_live(from))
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
    status->holds_vm = state_is_live(status->observed) || status->observed == SANDBOX_CREATING ||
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
    return state_is_live(state) || state == SANDBOX_SUSPENDED || state == SANDBOX_STOPPED ||
           state == SANDBOX_FAILED;
}

bool sandbox_status_observe(struct sandbox_status *status, const struct sandbox_report *report)
{
    if (status->observed == SANDBOX_DELETED || report->revision <= status->revision ||
        !node_can_report(report->state))
        return false;

    /* A node does not know that a sandbox was recovered, so a report without a reason keeps that.
     */
    bool goes_on = text_equal(status->reason, REASON_RECOVERED) && report->state == SANDBOX_RUNNING;
    if ((report->state != status->observed && !goes_on) || *report->reason ||
        condition_message(status->reason))
        sandbox_status_explain(status, report->reason, report->message);
    status->observed = report->state;
    status->revision = report->revision;
    text_set(status->vmm, sizeof(status->vmm), report->vmm);
    text_set(status->accel, sizeof(status->accel), report->accel);
    return true;
}

void sandbox_status_arrive(struct sandbox_status *status, const struct sandbox_report *report)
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
    /* INT64_MAX marks a sandbox that is lost already. A failed create has a better explanation. */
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
