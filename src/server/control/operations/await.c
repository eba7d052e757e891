#include "server/control/operations/await.h"

#include "protocol/reasons.h"
#include "server/control/core/changes.h"
#include "server/control/records/lookup.h"
#include "server/store/operations.h"

struct operation_wait {
    const struct caller *caller;
    const char *id;
    struct operation_record operation;
};

static int check_ended(struct control *control, void *context, struct error *err)
{
    struct operation_wait *wait = context;
    int found = store_get_operation(control->store, wait->id, &wait->operation, err);

    if (found < 0)
        return found;
    if (!found || !text_equal(wait->operation.project, wait->caller->project) ||
        !caller_reaches(wait->caller, wait->operation.target.text))
        return error_refuse(err, ENOENT, REASON_OPERATION_NOT_FOUND, "there is no operation %s",
                            wait->id);
    return operation_has_ended(&wait->operation);
}

int control_get_operation(struct control *control, const struct caller *caller, const char *id,
                          int wait_ms, struct operation_record *ret, struct error *err)
{
    struct operation_wait wait = {caller, id};
    int ended = check_ended(control, &wait, err);

    if (ended == 0 && wait_ms != 0)
        ended = change_await(control, wait.operation.sandbox.text, deadline_after(wait_ms),
                             check_ended, &wait, err);
    if (ended < 0)
        return ended;
    *ret = wait.operation;
    return 0;
}
