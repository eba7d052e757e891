#include "server/api/e2b/lifecycle.h"

#include "server/control/resources/sandboxes.h"

bool e2b_is_running(enum sandbox_state state)
{
    return state == SANDBOX_RUNNING || state == SANDBOX_CREATING || state == SANDBOX_STARTING ||
           state == SANDBOX_RESUMING || state == SANDBOX_RESTORING;
}

bool e2b_deletes_at_timeout(const struct sandbox_record *sandbox)
{
    const struct idle_policy *idle = &sandbox->settings.idle;

    return idle->time_limit.ends_at_ms ? idle->time_limit.action == OPERATION_DELETE
                                       : idle_policy_deletes(idle);
}

int e2b_act(struct api_request *request, const char *sandbox, enum operation_kind kind, bool cold,
            struct error *err)
{
    struct operation_record operation = {0};

    if (control_act(request->control, &request->caller,
                    &(struct action_request){sandbox, kind, cold}, NULL, E2B_WAIT_MS, &operation,
                    err) < 0)
        return error_pass(err);
    return e2b_require_success(&operation, err);
}
