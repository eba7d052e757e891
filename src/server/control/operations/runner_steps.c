#include "server/control/operations/runner_steps.h"

#include "server/control/cluster/liveness.h"
#include "server/control/cluster/relocation.h"
#include "server/control/core/changes.h"
#include "server/control/nodes/node_client.h"
#include "server/control/operations/capacity_queue.h"
#include "server/control/records/lookup.h"
#include "server/control/records/quotas.h"
#include "server/control/records/sandbox_status.h"
#include "server/control/records/sealed_secrets.h"
#include "server/store/snapshots.h"

/* How long a delete waits for the operations ahead of it. */
#define DELETE_PATIENCE_MS 5000
#define OPERATION_TIMEOUT_MS (15 * 60 * 1000)
#define REPLY_TIMEOUT_MS 30000
/* A node that comes back cuts this short. */
#define RETRY_DELAY_MS 500
#define BUCKET_PATIENCE_MS 120000
#define BACKUP_RETRY_MS 50
/* An operation that brings the node down is not repeated for ever. */
#define MAX_LOST_REPLIES 8
/* How many nodes are tried that turn out to be full. */
#define MAX_REFUSALS 4

/* True while a failed create is being undone. */
static bool is_cleaning_up(const struct runner *runner)
{
    return runner->job.operation.failure.code != 0;
}

/* The job was unfinished in a backup of the database, so it may have been done long ago. Such a
 * create may find a sandbox that has been in use since, so it is never undone. */
static bool is_stale(const struct runner *runner)
{
    return runner->job.arguments.is_stale;
}

static void enter(struct runner *runner, enum phase phase, int delay_ms)
{
    if (phase != PHASE_AWAIT)
        close_fd(&runner->connection);
    runner->phase = phase;
    runner->not_before = deadline_after(delay_ms);
}

static void retry_store(struct runner *runner, const struct error *err)
{
    if (err->code == ESTALE) {
        enter(runner, PHASE_CLAIM, 0);
        return;
    }
    if (!runner->complained)
        log_error("sandbox %s is held up: %s", runner->sandbox.text, err->text);
    runner->complained = true;
    enter(runner, runner->phase, RETRY_DELAY_MS);
}

/* Whether a job in the capacity queue yields to the operations behind it. A create yields only to a
 * delete. A client's wake yields to a stop, say, and one that control began yields to anything. */
static bool gives_way(const struct runner *runner, const struct backlog *backlog)
{
    if (!runner->is_in_line || runner->phase != PHASE_SEND || backlog->count < 2)
        return false;
    if (runner->job.operation.kind == OPERATION_CREATE)
        return backlog->delete_asked_at_ms;
    return job_cause(&runner->job) || operation_goal(backlog->last_kind) != SANDBOX_RUNNING;
}

void runner_look_behind(struct runner *runner)
{
    bool deletes = runner->job.operation.kind == OPERATION_DELETE;
    struct backlog backlog;
    struct error ignored;

    if (runner->job.arguments.request.lifecycle.force ||
        store_get_backlog(runner->control->store, runner->sandbox.text, &backlog, &ignored) < 0)
        return;

    int64_t waited = clock_wall_ms() - backlog.delete_asked_at_ms;
    if (backlog.delete_is_forced || gives_way(runner, &backlog))
        runner->overtaken_at = clock_steady_ms();
    else if (backlog.delete_asked_at_ms && !deletes && runner->overtaken_at == FOREVER)
        runner->overtaken_at = clock_steady_ms() + DELETE_PATIENCE_MS - (waited > 0 ? waited : 0);
}

/* False if there is nothing to do. */
static bool claim(struct runner *runner)
{
    struct control *control = runner->control;
    struct uuid worker =
        control->cluster ? liveness_self(control->cluster, NULL) : (struct uuid){0};
    struct error err;

    if (pthread_rwlock_tryrdlock(&control->backup_lock) != 0) {
        enter(runner, PHASE_CLAIM, BACKUP_RETRY_MS);
        return true;
    }
    int found = operation_log_claim(control->store, runner->sandbox.text, worker,
                                    !control->shutting_down, &runner->job, &err);
    pthread_rwlock_unlock(&control->backup_lock);

    if (found < 0)
        retry_store(runner, &err);
    if (found <= 0)
        return found < 0;

    change_announce(control, runner->sandbox.text);
    runner->lost_replies = runner->refusals = 0;
    runner->is_in_line = runner->lets_pass = false;
    runner->overtaken_at = FOREVER;
    runner_look_behind(runner);
    /* The operation must be on disk first, or a power cut could make control forget what the node
     * has done. */
    store_sync(control->store);
    enter(runner, PHASE_SEND, 0);
    return true;
}

static bool may_wait(const struct runner *runner)
{
    return !is_cleaning_up(runner) &&
           capacity_queue_may_wait(runner->control, &runner->job.arguments);
}

static void wait_in_line(struct runner *runner)
{
    struct error err;

    if (!runner->is_in_line &&
        capacity_queue_join(runner->control, &runner->job.operation, &err) < 0)
        retry_store(runner, &err);
    else
        runner->is_in_line = true;
    enter(runner, PHASE_SEND, RETRY_DELAY_MS);
    runner_look_behind(runner);
}

static bool is_young(const struct operation_record *operation)
{
    return clock_wall_ms() - operation->started_at_ms < BUCKET_PATIENCE_MS;
}

static void fail(struct runner *runner, const struct error *failure)
{
    struct operation_record *operation = &runner->job.operation;

    if (error_is(failure, REASON_FENCED) ||
        (error_is(failure, REASON_BUCKET_UNAVAILABLE) && is_young(operation))) {
        enter(runner, PHASE_SEND, RETRY_DELAY_MS);
        return;
    }
    if (error_is(failure, REASON_NO_CAPACITY) && may_wait(runner)) {
        wait_in_line(runner);
        if (runner->control->cluster)
            capacity_queue_update_place(runner->control, operation, &runner->lets_pass);
        return;
    }
    if (error_is(failure, REASON_DISCONNECTED) && ++runner->lost_replies < MAX_LOST_REPLIES) {
        struct error ignored; /* only an event would be missing */

        (void)operation_log_requeue(runner->control->store, &runner->job, &ignored);
        enter(runner, PHASE_SEND, RETRY_DELAY_MS);
        return;
    }
    /* The node enforces the update already, but a restart would undo it until the node has stored
     * it. */
    if (operation->kind == OPERATION_UPDATE && failure->code == ENOSPC) {
        retry_store(runner, failure);
        enter(runner, PHASE_SEND, RETRY_DELAY_MS);
        return;
    }
    if (!error_is(failure, REASON_WRONG_STATE))
        log_warning("%s sandbox %s: %s",
                    is_cleaning_up(runner) ? "clean up" : operation_kind_name(operation->kind),
                    runner->sandbox.text, failure->text);
    if (is_cleaning_up(runner)) {
        enter(runner, PHASE_RECORD, 0);
        return;
    }
    operation->failure = *failure;
    runner->lost_replies = 0;
    enter(runner,
          operation->kind == OPERATION_CREATE && !is_stale(runner) ? PHASE_SEND : PHASE_RECORD, 0);
}

/* False while a fork's snapshot is still being taken, and after it has failed. */
static bool has_its_snapshot(struct runner *runner)
{
    const struct operation_record *operation = &runner->job.operation;
    auto_snapshot_record struct snapshot_record snapshot = {0};
    struct error err;

    if (operation->kind != OPERATION_CREATE || !*operation->snapshot.text || is_cleaning_up(runner))
        return true;
    if (store_get_snapshot(runner->control->store, operation->snapshot.text, &snapshot, NULL,
                           &err) < 0)
        retry_store(runner, &err);
    else if (require_ready(&snapshot, &err) == 0)
        return true;
    else if (err.code == EAGAIN)
        enter(runner, PHASE_SEND, RETRY_DELAY_MS);
    else
        fail(runner, &err);
    return false;
}

/* In a cluster: finds the job its node. False if there is no call to make now. */
static bool has_its_node(struct runner *runner, enum operation_kind kind)
{
    struct error err;
    int relocation = relocation_plan(runner->control, &runner->job, kind, &err);

    if (relocation < 0)
        retry_store(runner, &err);
    else if (relocation == RELOCATION_FAILED)
        fail(runner, &err);
    else if (relocation == RELOCATION_WAIT)
        enter(runner, PHASE_SEND, RETRY_DELAY_MS);
    else if (relocation == RELOCATION_DONE)
        enter(runner, PHASE_RECORD, 0);
    runner->job.cleaned_up |= relocation == RELOCATION_DONE && is_cleaning_up(runner);
    return relocation == RELOCATION_CALL || relocation == RELOCATION_FETCH;
}

/* A snapshot's size is known only once it is taken. So the quota is checked when its turn comes,
 * and refuses it only if nothing at all is left. */
static bool fits_quota(struct runner *runner)
{
    struct error err;

    if (quota_check(runner->control->store, runner->job.operation.project,
                    (struct project_usage){.disk_mib = 1}, &err) >= 0)
        return true;
    if (err.code == EDQUOT)
        fail(runner, &err);
    else
        retry_store(runner, &err);
    return false;
}

/* The call that does an operation of this kind, or the fetch that must come before it. */
static struct rpc rpc_of(struct job *job, enum operation_kind kind,
                         const struct create_request *request)
{
    const struct lifecycle_request *lifecycle = &request->lifecycle;
    struct sandbox_report *report = &job->report;
    struct arena *arena = &job->arena;

    if (job->fetch)
        return rpc_sandbox_fetch(request, &job->fetch_arena, report);
    switch (kind) {
    case OPERATION_CREATE:
        return rpc_sandbox_create(request, arena, report);
    case OPERATION_PAUSE:
        return rpc_sandbox_pause(lifecycle, arena, report);
    case OPERATION_SUSPEND:
        return rpc_sandbox_suspend(lifecycle, arena, report);
    case OPERATION_RESUME:
    case OPERATION_WAKE:
    case OPERATION_RESTORE:
        return rpc_sandbox_wake(lifecycle, arena, report);
    case OPERATION_STOP:
    case OPERATION_KILL:
        return rpc_sandbox_stop(lifecycle, arena, report);
    case OPERATION_START:
        return rpc_sandbox_start(lifecycle, arena, report);
    case OPERATION_DELETE:
        return rpc_sandbox_delete(lifecycle, NULL, NULL);
    case OPERATION_ROLLBACK:
        return rpc_sandbox_rollback(lifecycle, arena, report);
    case OPERATION_SNAPSHOT:
        return rpc_snapshot_create(lifecycle, arena, &job->snapshot);
    default: /* an update; the other kinds never reach a node from here */
        return rpc_sandbox_set_policy(lifecycle, arena, report);
    }
}

static void send_call(struct runner *runner, enum operation_kind kind)
{
    struct control *control = runner->control;
    struct job *job = &runner->job;
    auto_arena struct arena arena = {0};
    struct create_request request = {0};
    struct lifecycle_request *lifecycle = &request.lifecycle;
    struct call_scope scope = {0};
    struct error err;

    if (!is_cleaning_up(runner))
        request = job->fetch ? *job->fetch : job->arguments.request;
    lifecycle->sandbox = runner->sandbox;
    lifecycle->operation = job->operation.id.text;
    /* Secrets are read now and not when the operation was queued, so a revoked one never returns.
     */
    if (kind != OPERATION_DELETE &&
        secrets_for_sandbox(control->store, job->operation.project, runner->sandbox.text,
                            lifecycle->rules, &arena, &lifecycle->secrets, &err) < 0) {
        retry_store(runner, &err);
        return;
    }
    if (control->cluster)
        scope = relocation_scope(control, job);

    struct rpc rpc = rpc_with(rpc_of(job, kind, &request), call_scope_message(&scope));
    runner->reply = rpc.reply;
    runner->connection = node_client_dial(control, job->node.text, &err);
    if (runner->connection < 0)
        enter(runner, PHASE_SEND, RETRY_DELAY_MS);
    else if (rpc_send(runner->connection, rpc, &err) < 0)
        fail(runner, &err);
    else
        enter(runner, PHASE_AWAIT, OPERATION_TIMEOUT_MS);
}

static void send_request(struct runner *runner)
{
    const struct operation_arguments *arguments = &runner->job.arguments;
    enum operation_kind kind =
        is_cleaning_up(runner) ? OPERATION_DELETE : runner->job.operation.kind;
    struct error err;

    if (is_stale(runner) && kind != OPERATION_CREATE) {
        (void)error_refuse(
            &err, ECANCELED, REASON_CANCELED,
            "the database was set back, and this may have been done since; ask again");
        fail(runner, &err);
        return;
    }
    /* Of a sandbox's settings, only its rules concern the node. */
    if (arguments->changes && !arguments->request.lifecycle.rules.items) {
        enter(runner, PHASE_RECORD, 0);
        return;
    }
    if (!has_its_snapshot(runner))
        return;
    if (may_wait(runner) && !capacity_queue_is_first(runner->control, &runner->job.operation)) {
        wait_in_line(runner);
        return;
    }
    if (kind == OPERATION_SNAPSHOT && !fits_quota(runner))
        return;
    if (!runner->control->cluster || has_its_node(runner, kind))
        send_call(runner, kind);
}

/* In a cluster: undoes a move to the node that has refused the job. True if another node is to be
 * tried. */
static bool tries_another_node(struct runner *runner, const struct error *refusal)
{
    struct error ignored; /* record tries again */

    (void)relocation_retreat(runner->control, &runner->job, &ignored);
    return error_is(refusal, REASON_NO_CAPACITY) &&
           relocation_turn_back(runner->control, &runner->job) && ++runner->refusals < MAX_REFUSALS;
}

/* After a fetch, the job's own call is still to be sent. */
static void arrive(struct runner *runner)
{
    struct sandbox_report report = runner->job.report;
    struct error err;

    runner->job.report = (struct sandbox_report){0};
    enter(runner, PHASE_SEND, 0);
    if (relocation_arrive(runner->control, &runner->job, &report, &err) < 0)
        retry_store(runner, &err);
}

static void take_reply(struct runner *runner)
{
    struct job *job = &runner->job;
    int timeout_ms = deadline_left(runner->not_before) ? REPLY_TIMEOUT_MS : 0;
    struct error err;

    if (channel_await_reply(runner->connection, job->fetch ? &job->fetch_arena : &job->arena,
                            runner->reply, timeout_ms, &err) < 0) {
        if (runner->control->cluster && tries_another_node(runner, &err))
            enter(runner, PHASE_SEND, 0);
        else
            fail(runner, &err);
    } else if (job->fetch) {
        arrive(runner);
    } else {
        job->cleaned_up |= is_cleaning_up(runner);
        enter(runner, PHASE_RECORD, 0);
    }
}

/* Forks wait for their snapshot, and the first in the capacity queue waits for room. One that is
 * missed here looks again after RETRY_DELAY_MS. */
static void note_unblocked(struct runner *runner)
{
    const struct operation_record *operation = &runner->job.operation;
    struct arena *arena = &runner->job.arena;
    struct uuid first;
    struct error ignored;

    if (operation->kind == OPERATION_SNAPSHOT)
        (void)store_list_awaiting(runner->control->store, operation->snapshot.text, arena,
                                  &runner->unblocked, &ignored);
    if ((runner->is_in_line ||
         (operation_moves(operation->kind) && operation->kind != OPERATION_CREATE)) &&
        capacity_queue_first_sandbox(runner->control, &first))
        LIST_ADD(arena, &runner->unblocked, first);
}

static void record(struct runner *runner)
{
    const struct operation_record *operation = &runner->job.operation;
    struct control *control = runner->control;
    struct error err;

    if ((control->cluster && relocation_retreat(control, &runner->job, &err) < 0) ||
        operation_log_end(control->store, &runner->job, &err) < 0) {
        retry_store(runner, &err);
        return;
    }
    change_announce(control, runner->sandbox.text);
    if (*operation->snapshot.text || operation->kind == OPERATION_DELETE ||
        operation->kind == OPERATION_ENABLE_SNAPSHOTS)
        control->needs_cleanup = true;
    note_unblocked(runner);
    enter(runner, PHASE_CLAIM, 0);
}

void runner_give_way(struct runner *runner)
{
    if (!is_cleaning_up(runner))
        (void)error_refuse(&runner->job.operation.failure, ECANCELED, REASON_CANCELED,
                           "a delete or another later call overtook this operation");
    enter(runner, PHASE_RECORD, 0);
}

bool runner_step(struct runner *runner)
{
    switch (runner->phase) {
    case PHASE_CLAIM:
        return claim(runner);
    case PHASE_SEND:
        send_request(runner);
        break;
    case PHASE_AWAIT:
        take_reply(runner);
        break;
    case PHASE_RECORD:
        record(runner);
        break;
    }
    return true;
}
