#include "server/control/core/sandbox_status.h"

#include "protocol/condition.h"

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

static enum sandbox_state shown_state(const struct standing *standing)
{
    if (standing->observed == SANDBOX_DELETED)
        return SANDBOX_DELETED;
    if (standing->desired == SANDBOX_DELETED)
        return SANDBOX_DELETING;
    return standing->busy ? transition(standing->activity, standing->observed) : standing->observed;
}

int standing_save(struct store *store, struct standing *standing, struct error *err)
{
    standing->state = shown_state(standing);
    standing->holds_vm = is_live(standing->observed) || standing->observed == SANDBOX_CREATING ||
                         standing->state == SANDBOX_STARTING ||
                         standing->state == SANDBOX_RESTORING;
    return store_put_standing(store, standing, err);
}

void standing_explain(struct standing *standing, const char *reason, const char *message)
{
    text_set(standing->reason, sizeof(standing->reason), reason);
    text_set(standing->message, sizeof(standing->message), message);
}

static bool node_can_report(enum sandbox_state state)
{
    return is_live(state) || state == SANDBOX_SUSPENDED || state == SANDBOX_STOPPED ||
           state == SANDBOX_FAILED;
}

bool standing_observe(struct standing *standing, const json_t *status)
{
    int64_t revision = json_get_integer(status, "revision", 0);
    const char *reason = json_get_text(status, "reason", "");
    enum sandbox_state state;

    if (standing->observed == SANDBOX_DELETED || revision <= standing->revision ||
        !sandbox_state_parse(json_get_text(status, "state", NULL), &state) ||
        !node_can_report(state))
        return false;

    /* The node does not know why a sandbox was restarted, so its silence erases nothing. */
    bool goes_on = text_equal(standing->reason, REASON_RECOVERED) && state == SANDBOX_RUNNING;
    if ((state != standing->observed && !goes_on) || *reason || condition_message(standing->reason))
        standing_explain(standing, reason, json_get_text(status, "message", ""));
    standing->observed = state;
    standing->revision = revision;
    text_set(standing->vmm, sizeof(standing->vmm), json_get_text(status, "vmm", ""));
    text_set(standing->accel, sizeof(standing->accel), json_get_text(status, "accel", ""));
    return true;
}

void standing_arrive(struct standing *standing, const json_t *status)
{
    struct standing before = *standing;

    standing->revision = 0;
    standing_observe(standing, status);
    standing_explain(standing, before.reason, before.message);
}

void standing_lose(struct standing *standing)
{
    if (standing->observed == SANDBOX_DELETED)
        return;
    /* A create that failed has the better explanation. */
    if (standing->revision != INT64_MAX)
        standing_explain(standing, "sandbox_lost",
                         "the node no longer has this sandbox's files; restore them or delete it");
    standing->observed = SANDBOX_FAILED;
    standing->revision = INT64_MAX;
}

bool standing_needs_restart(const struct standing *standing)
{
    return standing->desired == SANDBOX_RUNNING && standing->observed == SANDBOX_STOPPED &&
           text_equal(standing->reason, REASON_VM_LOST);
}

bool standing_is_displaced(const struct standing *standing)
{
    return standing->desired == SANDBOX_RUNNING &&
           (standing->observed == SANDBOX_SUSPENDED || standing->observed == SANDBOX_PAUSED) &&
           displacement_message(standing->reason);
}
