#include "server/control/operations/admission.h"

#include "protocol/reasons.h"
#include "server/control/core/changes.h"
#include "server/control/operations/await.h"
#include "server/control/operations/runner.h"
#include "server/control/records/lookup.h"
#include "server/control/records/operation_log.h"
#include "server/control/records/sandbox_status.h"
#include "server/control/records/time_limit.h"

#define MAX_BACKLOG 64

int admission_recall(struct store *store, struct admission *admission, struct error *err)
{
    struct uuid id;
    int found = receipt_recall(store, &admission->receipt, &id, err);

    if (found <= 0)
        return found;
    return store_get_operation(store, id.text, &admission->operation, err);
}

int admission_commit(struct admission *admission, int flags, transaction_body body,
                     struct error *err)
{
    struct control *control = admission->control;

    if (refuse_during_shutdown(control, err) < 0)
        return error_pass(err);
    pthread_rwlock_rdlock(&control->admission_lock);
    int result = refuse_during_shutdown(control, err);
    if (result == 0)
        result = store_transact(control->store, TRANSACTION_DURABLE | flags, body, admission, err);
    pthread_rwlock_unlock(&control->admission_lock);
    return result;
}

int admission_start_work(const struct admission *admission, int wait_ms,
                         struct operation_record *ret, struct error *err)
{
    struct control *control = admission->control;
    int64_t deadline = deadline_after(wait_ms);

    store_sync(control->store);
    change_announce(control, admission->operation.sandbox.text);
    runner_work(control, admission->operation.sandbox.text, deadline);
    if (!ret)
        return 0;
    return control_get_operation(control, admission->caller, admission->operation.id.text,
                                 deadline_left(deadline), ret, err);
}

int admission_write_action(struct store *store, void *context, struct error *err)
{
    struct admission *admission = context;
    enum operation_kind kind = admission->kind;
    struct sandbox_status status;
    struct backlog backlog;
    int repeat = admission_recall(store, admission, err);

    if (repeat != 0)
        return repeat;
    if (find_sandbox_status(store, admission->caller, admission->sandbox, &status, err) < 0 ||
        store_get_backlog(store, status.id.text, &backlog, err) < 0)
        return error_pass(err);

    bool deleting = status.desired == SANDBOX_DELETED;
    if (deleting && kind != OPERATION_DELETE)
        return error_refuse(err, EBUSY, REASON_WRONG_STATE, "the sandbox is being deleted");
    if (backlog.count >= MAX_BACKLOG && (kind != OPERATION_DELETE || deleting))
        return error_refuse(err, EAGAIN, REASON_TOO_MANY,
                            "the sandbox has %d operations waiting; try again when they are done",
                            MAX_BACKLOG);
    if (admission->prepare && admission->prepare(store, admission, err) < 0)
        return error_pass(err);
    if (operation_moves(kind) && operation_goal(kind) == SANDBOX_RUNNING &&
        time_limit_renew_if_over(store, admission->caller, admission->sandbox, err) < 0)
        return error_pass(err);
    if (kind == OPERATION_DELETE) {
        status.desired = SANDBOX_DELETED;
        if (sandbox_status_save(store, &status, err) < 0)
            return error_pass(err);
    }
    if (operation_log_add(store, &status, kind, &admission->arguments, &admission->operation, err) <
        0)
        return error_pass(err);
    return receipt_keep(store, &admission->receipt, &admission->operation.id, err);
}

int admit_action(struct admission *admission, int wait_ms, struct operation_record *ret,
                 struct error *err)
{
    int flags = admission->kind == OPERATION_DELETE ? TRANSACTION_ESSENTIAL : 0;

    if (admission_commit(admission, flags, admission_write_action, err) < 0)
        return error_pass(err);
    return admission_start_work(admission, wait_ms, ret, err);
}
