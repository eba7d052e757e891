#include "server/control/core/state.h"

#include "protocol/reasons.h"

int commit_durably(struct control *control, transaction_body body, void *context, struct error *err)
{
    if (store_transact(control->store, TRANSACTION_DURABLE | TRANSACTION_ESSENTIAL, body, context,
                       err) < 0)
        return error_pass(err);
    store_sync(control->store);
    return 0;
}

int refuse_during_shutdown(const struct control *control, struct error *err)
{
    if (control->shutting_down)
        return error_refuse(err, ESHUTDOWN, REASON_SHUTTING_DOWN,
                            "the server is shutting down; try again once it is back");
    return 0;
}
