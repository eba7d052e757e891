#include "server/control/core/idempotency.h"

#include "lib/base/log.h"
#include "server/control/core/receipts.h"
#include "server/control/core/state.h"

#define ONCE_LIFETIME_MS ((int64_t)10 * 60 * 1000)

int control_once(struct control *control, const struct caller *caller,
                 const struct idempotency *idempotency, once_action action, void *context,
                 struct arena *arena, struct message result, struct error *err)
{
    if (!idempotency)
        return action(context, err);

    struct receipt receipt = receipt_for(caller, idempotency);
    auto_key_lock struct key_lock lock = key_lock_take(&control->idempotency_keys, receipt.key);
    int repeat = receipt_recall_result(control->store, &receipt, arena, result, err);
    if (repeat != 0)
        return repeat < 0 ? repeat : 0;

    int outcome = action(context, err);
    if (outcome < 0)
        return outcome;

    /* The action has happened, so a failure here must not make its caller try again. */
    struct error failure;
    if (store_put_receipt(control->store, &receipt, result, clock_wall_ms() + ONCE_LIFETIME_MS,
                          &failure) < 0)
        log_warning("record an idempotency key: %s", failure.text);
    return 0;
}
