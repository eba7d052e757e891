#include "server/control/records/readiness.h"

#include "protocol/reasons.h"
#include "server/control/records/lookup.h"
#include "server/control/records/sandbox_status.h"
#include "server/store/operations.h"

int refuse_not_running(enum sandbox_state state, struct error *err)
{
    const char *way_out = "";

    if (state == SANDBOX_STOPPED || state == SANDBOX_STOPPING)
        way_out = "; start it first";
    else if (state != SANDBOX_FAILED && state != SANDBOX_DELETING)
        way_out = "; wake it first";
    return error_refuse(err, EBUSY, REASON_SANDBOX_NOT_RUNNING, "the sandbox is %s%s",
                        sandbox_state_name(state), way_out);
}

int readiness_check(struct store *store, const struct caller *caller, const char *sandbox,
                    struct error *err)
{
    struct sandbox_status status;
    struct backlog backlog;

    /* The operations are read first, so that one which ends between the two reads is not missed. */
    if (store_get_backlog(store, sandbox, &backlog, err) < 0 ||
        find_sandbox_status(store, caller, sandbox, &status, err) < 0)
        return error_pass(err);
    if (status.state == SANDBOX_RUNNING)
        return 1;
    if (status.state == SANDBOX_CREATING || status.state == SANDBOX_STARTING ||
        sandbox_status_needs_restart(&status) || sandbox_status_is_evicted(&status) ||
        (backlog.moves && operation_goal(backlog.last_kind) == SANDBOX_RUNNING))
        return 0;
    return refuse_not_running(status.state, err);
}
