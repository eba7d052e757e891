#include "server/control/operations/runner_steps.h"

#include "protocol/codec/untyped_call.h"
#include "server/control/nodes/node_links.h"
#include "server/control/records/sandbox_status.h"

/* How long a delete waits for the operations ahead of it. */
#define DELETE_PATIENCE_MS 5000
#define OPERATION_TIMEOUT_MS (15 * 60 * 1000)
#define REPLY_TIMEOUT_MS 30000
/* The watcher cuts this short when the node is back. */
#define RETRY_DELAY_MS 500
#define BUCKET_PATIENCE_MS 120000
#define BACKUP_GLANCE_MS 50
/* An operation that brings the node down is not repeated for ever. */
#define MAX_LOST_REPLIES 8
/* How many nodes are tried that turn out to be full. */
#define MAX_REFUSALS 4

/* True while a failed create is being undone. */
static bool is_cleaning_up(const struct runner *runner)
{
    return runner->job.operation.failure.code != 0;
}

/* It was unfinished in a database's backup, so it may have been done long ago. Such a create may
 * find a sandbox that has been in use since, and is never undone. */
static bool is_stale(const struct runner *runner)
{
    return json_get_flag(runner->job.arguments, STALE_ARGUMENT, false);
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

/* A wake that stands in line gives way to a stop, say, and one of control's own to anything. */
static bool gives_way(const struct runner *runner, const struct backlog *backlog)
{
    if (!runner->is_in_line || runner->phase != PHASE_SEND || backlog->count < 2)
        return false;
    if (runner->job.operation.kind == OPERATION_CREATE)
        return backlog->delete_asked_at_ms;
    return json_object_get(runner->job.arguments, "cause") ||
           operation_goal(backlog->last_kind) != SANDBOX_RUNNING;
}

void runner_look_behind(struct runner *runner)
{
    bool deletes = runner->job.operation.kind == OPERATION_DELETE;
    struct backlog backlog;
    struct error ignored;

    if (json_get_flag(runner->job.arguments, "force", false) ||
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
    struct error err;

    if (pthread_rwlock_tryrdlock(&control->backup_lock) != 0) {
        enter(runner, PHASE_CLAIM, BACKUP_GLANCE_MS);
        return true;
    }
    int found =
        operation_log_claim(control->store, runner->sandbox.text, liveness_self(control, NULL),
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
    /* The node must never do what a power cut could make control forget. */
    store_sync(control->store);
    enter(runner, PHASE_SEND, 0);
    return true;
}

static bool may_wait(const struct runner *runner)
{
    return !is_cleaning_up(runner) &&
           capacity_queue_may_wait(runner->control, runner->job.arguments);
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
        capacity_queue_update_place(runner->control, operation, &runner->lets_pass);
        return;
    }
    if (error_is(failure, REASON_DISCONNECTED) && ++runner->lost_replies < MAX_LOST_REPLIES) {
        struct error ignored; /* only an event would be missing */

        (void)operation_log_requeue(runner->control->store, &runner->job, &ignored);
        enter(runner, PHASE_SEND, RETRY_DELAY_MS);
        return;
    }
    /* It is enforced already, and a restart would undo it until the node has stored it too. */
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

/* Read now and not when the operation was queued, so that a revoked one never comes back. */
static int add_secrets(struct runner *runner, json_t *arguments, struct error *err)
{
    json_t *secrets = NULL;

    if (secrets_for_node(runner->control->store, &runner->job.operation,
                         json_object_get(arguments, "rules"), &secrets, err) < 0)
        return error_pass(err);
    json_object_set_new(arguments, "secrets", secrets);
    return 0;
}

/* False if there is no call to make now. */
static bool has_its_node(struct runner *runner, enum operation_kind kind)
{
    struct error err;
    int relocation = runner->control->node_connector
                         ? relocation_plan(runner->control, &runner->job, kind, &err)
                         : RELOCATION_CALL;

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

/* A snapshot's size is known only once it is taken, so those that wait in line count as nothing. */
static bool fits_quota(struct runner *runner)
{
    struct error err;

    if (quota_check(runner->control->store, runner->job.operation.project, "disk_mib", 1, &err) >=
        0)
        return true;
    if (err.code == EDQUOT)
        fail(runner, &err);
    else
        retry_store(runner, &err);
    return false;
}

static void send_request(struct runner *runner)
{
    static const char *const calls[] = {
        [OPERATION_CREATE] = "sandbox.create",     [OPERATION_PAUSE] = "sandbox.pause",
        [OPERATION_RESUME] = "sandbox.wake",       [OPERATION_SUSPEND] = "sandbox.suspend",
        [OPERATION_WAKE] = "sandbox.wake",         [OPERATION_STOP] = "sandbox.stop",
        [OPERATION_KILL] = "sandbox.stop",         [OPERATION_START] = "sandbox.start",
        [OPERATION_DELETE] = "sandbox.delete",     [OPERATION_RESTORE] = "sandbox.wake",
        [OPERATION_ROLLBACK] = "sandbox.rollback", [OPERATION_SNAPSHOT] = "snapshot.create",
        [OPERATION_UPDATE] = "sandbox.set_policy",
    };
    auto_json json_t *arguments = json_pack("{s:s, s:s}", "sandbox", runner->sandbox.text,
                                            "operation", runner->job.operation.id.text);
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
    if (json_object_get(runner->job.arguments, "changes") &&
        !json_object_get(runner->job.arguments, "rules")) {
        enter(runner, PHASE_RECORD, 0);
        return;
    }
    if (!has_its_snapshot(runner))
        return;
    if (may_wait(runner) && !capacity_queue_is_first(runner->control, &runner->job.operation)) {
        wait_in_line(runner);
        return;
    }
    if ((kind == OPERATION_SNAPSHOT && !fits_quota(runner)) || !has_its_node(runner, kind))
        return;
    if (!is_cleaning_up(runner))
        json_object_update_missing(arguments,
                                   runner->job.fetch ? runner->job.fetch : runner->job.arguments);
    if (kind != OPERATION_DELETE && add_secrets(runner, arguments, &err) < 0) {
        retry_store(runner, &err);
        return;
    }
    if (runner->control->node_connector)
        relocation_stamp(runner->control, &runner->job, arguments);
    runner->connection = node_client_dial(runner->control, runner->job.node.text, &err);
    if (runner->connection < 0)
        enter(runner, PHASE_SEND, RETRY_DELAY_MS);
    else if (channel_request(runner->connection, runner->job.fetch ? "sandbox.fetch" : calls[kind],
                             arguments, &err) < 0)
        fail(runner, &err);
    else
        enter(runner, PHASE_AWAIT, OPERATION_TIMEOUT_MS);
}

static void arrive(struct runner *runner, const json_t *status)
{
    auto_json json_t *arguments =
        json_pack("{sO*}", "rules", json_object_get(runner->job.fetch, "rules"));
    struct error err;

    enter(runner, PHASE_SEND, 0);
    if (add_secrets(runner, arguments, &err) < 0 ||
        relocation_arrive(runner->control, &runner->job, status,
                          json_object_get(arguments, "secrets"), &err) < 0)
        retry_store(runner, &err);
}

static void take_reply(struct runner *runner)
{
    auto_json json_t *status = NULL;
    struct error err;
    int timeout_ms = deadline_left(runner->not_before) ? REPLY_TIMEOUT_MS : 0;

    if (channel_await(runner->connection, &status, timeout_ms, &err) < 0) {
        struct error ignored; /* record tries again */

        (void)relocation_retreat(runner->control, &runner->job, &ignored);
        if (runner->control->node_connector && error_is(&err, REASON_NO_CAPACITY) &&
            relocation_turn_back(runner->control, &runner->job) &&
            ++runner->refusals < MAX_REFUSALS)
            enter(runner, PHASE_SEND, 0);
        else
            fail(runner, &err);
        return;
    }
    if (runner->job.fetch) {
        arrive(runner, status);
        return;
    }
    if (is_cleaning_up(runner))
        runner->job.cleaned_up = true;
    else
        runner->job.status = take_pointer(status);
    enter(runner, PHASE_RECORD, 0);
}

/* Those that miss this look again after RETRY_DELAY_MS. */
static void release_forks(struct control *control, const char *snapshot)
{
    auto_json json_t *children = NULL;
    struct error ignored;

    (void)store_list_awaiting(control->store, snapshot, &children, &ignored);
    for (size_t i = 0; i < json_array_size(children); i++)
        runner_work(control, json_string_value(json_array_get(children, i)), deadline_after(0));
}

static void record(struct runner *runner)
{
    const struct operation_record *operation = &runner->job.operation;
    struct error err;

    if (relocation_retreat(runner->control, &runner->job, &err) < 0 ||
        operation_log_end(runner->control->store, &runner->job, &err) < 0) {
        retry_store(runner, &err);
        return;
    }
    change_announce(runner->control, runner->sandbox.text);
    if (operation->kind == OPERATION_SNAPSHOT)
        release_forks(runner->control, operation->snapshot.text);
    if (*operation->snapshot.text || operation->kind == OPERATION_DELETE ||
        operation->kind == OPERATION_ENABLE_SNAPSHOTS)
        runner->control->needs_cleanup = true;
    if (runner->is_in_line ||
        (operation_moves(operation->kind) && operation->kind != OPERATION_CREATE))
        capacity_queue_call_next(runner->control);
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
