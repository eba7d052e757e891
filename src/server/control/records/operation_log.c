#include "server/control/records/operation_log.h"

#include "protocol/reasons.h"
#include "server/control/records/sandbox_status.h"
#include "server/store/cluster.h"
#include "server/store/settings.h"
#include "server/store/snapshots.h"

void job_free(struct job *job)
{
    arena_free(&job->arena);
    arena_free(&job->fetch_arena);
    *job = (struct job){0};
}

int operation_log_add(struct store *store, const struct sandbox_status *status,
                      enum operation_kind kind, const struct operation_arguments *arguments,
                      struct operation_record *ret, struct error *err)
{
    *ret = (struct operation_record){.id = uuid_new(), .sandbox = status->id, .kind = kind};
    ret->created_at_ms = ret->updated_at_ms = clock_wall_ms();
    text_set(ret->project, sizeof(ret->project), status->project);
    if (arguments)
        ret->snapshot = arguments->request.lifecycle.snapshot;
    return store_add_operation(store, ret, arguments, err);
}

/* Rows outlast their unfinished operations, so a miss means damage. */
static int require(int found, struct error *err)
{
    return found ? found : error_say(err, EBADMSG, "the database lacks a row that it should have");
}

static int write_claim(struct store *store, void *context, struct error *err)
{
    struct operation_record *operation = context;

    operation->updated_at_ms = clock_wall_ms();
    if (operation->state == OPERATION_RUNNING &&
        store_put_operation(store, operation, "requeued", err) < 0)
        return error_pass(err);
    operation->state = OPERATION_RUNNING;
    if (!operation->started_at_ms)
        operation->started_at_ms = operation->updated_at_ms;
    return store_put_operation(store, operation, "claimed", err);
}

struct claim {
    const char *sandbox;
    struct uuid worker;
    bool may_restart;
    struct job *job;
};

static int claim_next(struct store *store, void *context, struct error *err)
{
    const struct claim *claim = context;
    struct job *job = claim->job;
    struct sandbox_status status;
    struct backlog backlog;

    job_free(job);
    int found = store_get_sandbox_status(store, claim->sandbox, &status, err);
    if (found <= 0)
        return found;
    if (status.busy && *status.worker.text && !text_equal(status.worker.text, claim->worker.text) &&
        (found = store_has_replica(store, status.worker.text, err)) != 0)
        return found < 0 ? found : 0;
    if (store_get_backlog(store, claim->sandbox, &backlog, err) < 0)
        return error_pass(err);

    if (backlog.count) {
        found = store_get_operation_and_arguments(store, backlog.first.text, &job->arena,
                                                  &job->operation, &job->arguments, err);
    } else if (claim->may_restart && sandbox_status_needs_restart(&status)) {
        job->arguments.request.lifecycle.cause = REASON_VM_LOST;
        found = operation_log_add(store, &status, OPERATION_START, &job->arguments, &job->operation,
                                  err);
    } else {
        return 0;
    }
    if (require(found, err) < 0)
        return error_pass(err);

    status.busy = true;
    status.worker = job->worker = claim->worker;
    status.activity = job->operation.kind;
    if (backlog.delete_asked_at_ms)
        status.desired = SANDBOX_DELETED;
    if (sandbox_status_save(store, &status, err) < 0 ||
        write_claim(store, &job->operation, err) < 0)
        return error_pass(err);
    return 1;
}

int operation_log_claim(struct store *store, const char *sandbox, struct uuid worker,
                        bool may_restart, struct job *ret, struct error *err)
{
    struct claim claim = {sandbox, worker, may_restart, ret};

    return store_transact(store, TRANSACTION_ESSENTIAL, claim_next, &claim, err);
}

int operation_log_check_owner(struct store *store, const struct job *job,
                              struct sandbox_status *ret, struct error *err)
{
    if (require(store_get_sandbox_status(store, job->operation.sandbox.text, ret, err), err) < 0)
        return error_pass(err);
    if (*job->worker.text && !(ret->busy && text_equal(ret->worker.text, job->worker.text)))
        return error_say(err, ESTALE, "another replica has taken its operation over");
    return 0;
}

static int write_requeue(struct store *store, void *context, struct error *err)
{
    struct job *job = context;
    struct sandbox_status status;

    return operation_log_check_owner(store, job, &status, err) < 0
               ? error_pass(err)
               : write_claim(store, &job->operation, err);
}

int operation_log_requeue(struct store *store, struct job *job, struct error *err)
{
    return store_transact(store, 0, write_requeue, job, err);
}

static bool is_restart(const struct job *job)
{
    return text_equal(job_cause(job), REASON_VM_LOST);
}

static void aim_at(struct sandbox_status *status, enum sandbox_state state)
{
    if (status->desired != SANDBOX_DELETED)
        status->desired = state;
}

/* The state_message after an operation that control began by itself, or NULL if it leaves none. */
static const char *message_of(const char *cause)
{
    static const char *const messages[][2] = {
        {REASON_VM_LOST, "its VM was lost, so it was started again from its disk; its files are "
                         "there, its processes are not"},
        {"idle", "it went unused for as long as its idle policy or its timeout allows"},
        {"shutdown", "`berth shutdown` suspended it"},
        {"lifetime", "its maximum lifetime was over"},
    };

    for (size_t i = 0; i < COUNT_OF(messages); i++) {
        if (text_equal(cause, messages[i][0]))
            return messages[i][1];
    }
    return NULL;
}

static void explain_cause(struct sandbox_status *status, enum operation_kind kind,
                          const char *cause)
{
    if (operation_moves(kind) && message_of(cause) && status->observed == operation_goal(kind))
        sandbox_status_explain(status, cause, message_of(cause));
}

int operation_log_explain_early(struct store *store, struct sandbox_status *status,
                                struct error *err)
{
    struct operation_record operation = {0};
    struct operation_arguments arguments = {0};
    auto_arena struct arena arena = {0};
    struct backlog backlog;

    /* A damaged operation gives no reason. An error here would keep the node's other reports from
     * being recorded, and so the node from coming up. */
    if (store_get_backlog(store, status->id.text, &backlog, err) < 0 ||
        (backlog.count && store_get_operation_and_arguments(store, backlog.first.text, &arena,
                                                            &operation, &arguments, err) < 0))
        return err->code == EBADMSG ? 0 : error_pass(err);
    explain_cause(status, operation.kind, arguments.request.lifecycle.cause);
    return 0;
}

static void apply_success(struct sandbox_status *status, const struct job *job)
{
    const char *cause = job_cause(job);
    enum operation_kind kind = job->operation.kind;

    if (kind == OPERATION_DELETE) {
        status->observed = SANDBOX_DELETED;
        sandbox_status_explain(status, "", "");
    } else {
        sandbox_status_observe(status, &job->report);
    }
    if (!operation_moves(kind) || eviction_message(cause) || text_equal(cause, CAUSE_RELOCATION))
        return;

    bool runs = flag_or(job->arguments.request.lifecycle.run, true);
    aim_at(status, runs ? operation_goal(kind) : SANDBOX_SUSPENDED);
    if (status->desired != SANDBOX_RUNNING && eviction_message(status->reason))
        sandbox_status_explain(status, "", "");
    explain_cause(status, kind, cause);
}

/* Whether the request was at fault or came at a bad time. Such a create leaves no failed sandbox,
 * since there is nothing to look into. */
static bool is_refusal(const struct error *failure)
{
    return error_is(failure, REASON_NO_CAPACITY) || error_is(failure, REASON_NOT_SET_UP) ||
           text_starts_with(failure->reason, "template_") ||
           text_starts_with(failure->reason, "snapshot_") ||
           text_starts_with(failure->reason, "volume_");
}

static void apply_failed_create(struct sandbox_status *status, const struct job *job)
{
    const struct error *failure = &job->operation.failure;

    if (job->cleaned_up && is_refusal(failure)) {
        status->observed = status->desired = SANDBOX_DELETED;
        return;
    }
    sandbox_status_lose(status);
    sandbox_status_explain(status, "create_failed", failure->text);
    aim_at(status, SANDBOX_FAILED);
}

static void apply_failure(struct sandbox_status *status, const struct job *job,
                          struct error *failure)
{
    if (job->operation.kind == OPERATION_CREATE) {
        apply_failed_create(status, job);
    } else if (job->operation.kind == OPERATION_DELETE) {
        status->desired = failure->code == ECANCELED ? SANDBOX_DELETED : status->observed;
    } else if (error_is(failure, REASON_SANDBOX_NOT_FOUND)) {
        sandbox_status_lose(status);
        (void)error_refuse(failure, EBUSY, REASON_WRONG_STATE, "the sandbox has failed: %s",
                           status->message);
    } else if (sandbox_status_is_evicted(status) && job->operation.kind == OPERATION_WAKE &&
               failure->code != EAGAIN && failure->code != ECANCELED) {
        /* With this reason it no longer counts as evicted, or it would be woken for ever. */
        sandbox_status_explain(status, "wake_failed", failure->text);
    } else if (is_restart(job) && !text_equal(failure->reason, REASON_NODE_LOST)) {
        /* A restart is tried only once. The sandbox stays stopped until somebody starts it. */
        aim_at(status, SANDBOX_STOPPED);
        (void)error_wrap(failure, "its VM was lost, and it did not start from its disk");
        sandbox_status_explain(status, REASON_VM_LOST, failure->text);
    }
}

/* What the operation leaves in the store besides the sandbox's state. */
static int write_effects(struct store *store, const struct job *job, const struct error *failure,
                         struct error *err)
{
    const char *sandbox = job->operation.sandbox.text;
    const struct sandbox_changes *changes = failure->code ? NULL : job->arguments.changes;
    int64_t now = clock_wall_ms();
    /* An operation that control began by itself is not activity. The wake after an eviction is, so
     * that the time for which the sandbox was evicted does not count as idle. */
    const char *cause = job_cause(job);
    int64_t active = cause && !text_equal(cause, CAUSE_RETURN) ? 0 : now;

    if (job->operation.kind == OPERATION_SNAPSHOT &&
        store_finish_snapshot(store, job->operation.snapshot.text, job->snapshot.size_bytes,
                              failure->code ? failure->text : NULL, err) < 0)
        return error_pass(err);
    if (job->operation.kind == OPERATION_SNAPSHOT && *job->node.text &&
        store_put_snapshot_node(store, job->operation.snapshot.text, job->node.text, err) < 0)
        return error_pass(err);
    if (changes && store_change_sandbox(store, sandbox, changes, err) < 0)
        return error_pass(err);
    if (changes && changes->sets_schedule &&
        store_put_snapshot_due(store, sandbox, now + changes->schedule.interval_ms, err) < 0)
        return error_pass(err);
    return store_put_activity(store, sandbox, (int64_t[ACTIVITY_COUNT]){active, active, active},
                              now, err);
}

int operation_log_write_end(struct store *store, void *context, struct error *err)
{
    const struct job *job = context;
    struct operation_record operation = job->operation;
    struct sandbox_status status;

    if (operation_log_check_owner(store, job, &status, err) < 0)
        return error_pass(err);
    status.busy = false;
    if (operation.failure.code)
        apply_failure(&status, job, &operation.failure);
    else
        apply_success(&status, job);
    if (sandbox_status_save(store, &status, err) < 0 ||
        write_effects(store, job, &operation.failure, err) < 0)
        return error_pass(err);

    operation.state = !operation.failure.code                         ? OPERATION_SUCCEEDED
                      : error_is(&operation.failure, REASON_CANCELED) ? OPERATION_CANCELED
                                                                      : OPERATION_FAILED;
    operation.result = status.observed;
    operation.completed_at_ms = operation.updated_at_ms = clock_wall_ms();
    return store_put_operation(
        store, &operation,
        operation.failure.code ? operation_state_name(operation.state) : "completed", err);
}

int operation_log_end(struct store *store, struct job *job, struct error *err)
{
    /* If the end were lost, the operation would be repeated. In a cluster its node may be gone by
     * then, so there the end is durable. */
    int flags = TRANSACTION_ESSENTIAL | (*job->worker.text ? TRANSACTION_DURABLE : 0);

    return store_transact(store, flags, operation_log_write_end, job, err);
}
