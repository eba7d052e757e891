#include "server/control/operations/runner_steps.h"

#include "server/control/nodes/node_links.h"
#include "server/control/core/sandbox_status.h"
#include "protocol/channel.h"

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
static bool is_cleaning_up(const struct lane *lane)
{
    return lane->job.operation.failure.code != 0;
}

/* It was unfinished in a database's backup, so it may have been done long ago. Such a create may
 * find a sandbox that has been in use since, and is never undone. */
static bool is_stale(const struct lane *lane)
{
    return json_get_flag(lane->job.arguments, STALE_ARGUMENT, false);
}

static void enter(struct lane *lane, enum phase phase, int delay_ms)
{
    if (phase != PHASE_AWAIT)
        close_fd(&lane->connection);
    lane->phase = phase;
    lane->not_before = deadline_after(delay_ms);
}

static void retry_store(struct lane *lane, const struct error *err)
{
    if (err->code == ESTALE) {
        enter(lane, PHASE_CLAIM, 0);
        return;
    }
    if (!lane->complained)
        log_error("sandbox %s is held up: %s", lane->sandbox.text, err->text);
    lane->complained = true;
    enter(lane, lane->phase, RETRY_DELAY_MS);
}

/* A wake that stands in line gives way to a stop, say, and one of control's own to anything. */
static bool gives_way(const struct lane *lane, const struct backlog *backlog)
{
    if (!lane->is_in_line || lane->phase != PHASE_SEND || backlog->count < 2)
        return false;
    if (lane->job.operation.kind == OPERATION_CREATE)
        return backlog->delete_asked_at_ms;
    return json_object_get(lane->job.arguments, "cause") ||
           goal_of(backlog->last_kind) != SANDBOX_RUNNING;
}

void lane_look_behind(struct lane *lane)
{
    bool deletes = lane->job.operation.kind == OPERATION_DELETE;
    struct backlog backlog;
    struct error ignored;

    if (json_get_flag(lane->job.arguments, "force", false) ||
        store_get_backlog(lane->control->store, lane->sandbox.text, &backlog, &ignored) < 0)
        return;

    int64_t waited = clock_wall_ms() - backlog.delete_asked_at_ms;
    if (backlog.delete_is_forced || gives_way(lane, &backlog))
        lane->overtaken_at = clock_steady_ms();
    else if (backlog.delete_asked_at_ms && !deletes && lane->overtaken_at == FOREVER)
        lane->overtaken_at = clock_steady_ms() + DELETE_PATIENCE_MS - (waited > 0 ? waited : 0);
}

/* False if there is nothing to do. */
static bool claim(struct lane *lane)
{
    struct control *control = lane->control;
    struct error err;

    if (pthread_rwlock_tryrdlock(&control->stillness) != 0) {
        enter(lane, PHASE_CLAIM, BACKUP_GLANCE_MS);
        return true;
    }
    int found = progress_claim(control->store, lane->sandbox.text, roster_self(control, NULL),
                               !control->shutting_down, &lane->job, &err);
    pthread_rwlock_unlock(&control->stillness);

    if (found < 0)
        retry_store(lane, &err);
    if (found <= 0)
        return found < 0;

    change_announce(control, lane->sandbox.text);
    lane->lost_replies = lane->refusals = 0;
    lane->is_in_line = lane->lets_pass = false;
    lane->overtaken_at = FOREVER;
    lane_look_behind(lane);
    /* The node must never do what a power cut could make control forget. */
    store_sync(control->store);
    enter(lane, PHASE_SEND, 0);
    return true;
}

static bool may_wait(const struct lane *lane)
{
    return !is_cleaning_up(lane) && room_may_wait(lane->control, lane->job.arguments);
}

static void wait_in_line(struct lane *lane)
{
    struct error err;

    if (!lane->is_in_line && room_join_line(lane->control, &lane->job.operation, &err) < 0)
        retry_store(lane, &err);
    else
        lane->is_in_line = true;
    enter(lane, PHASE_SEND, RETRY_DELAY_MS);
    lane_look_behind(lane);
}

static bool is_young(const struct operation_record *operation)
{
    return clock_wall_ms() - operation->started_at_ms < BUCKET_PATIENCE_MS;
}

static void fail(struct lane *lane, const struct error *failure)
{
    struct operation_record *operation = &lane->job.operation;

    if (text_equal(failure->reason, "fenced") ||
        (text_equal(failure->reason, "bucket_unavailable") && is_young(operation))) {
        enter(lane, PHASE_SEND, RETRY_DELAY_MS);
        return;
    }
    if (text_equal(failure->reason, "no_capacity") && may_wait(lane)) {
        wait_in_line(lane);
        room_review_place(lane->control, operation, &lane->lets_pass);
        return;
    }
    if (text_equal(failure->reason, "disconnected") && ++lane->lost_replies < MAX_LOST_REPLIES) {
        struct error ignored; /* only an event would be missing */

        (void)progress_requeue(lane->control->store, &lane->job, &ignored);
        enter(lane, PHASE_SEND, RETRY_DELAY_MS);
        return;
    }
    /* It is enforced already, and a restart would undo it until the node has stored it too. */
    if (operation->kind == OPERATION_UPDATE && failure->code == ENOSPC) {
        retry_store(lane, failure);
        enter(lane, PHASE_SEND, RETRY_DELAY_MS);
        return;
    }
    if (!text_equal(failure->reason, "wrong_state"))
        log_warning("%s sandbox %s: %s",
                    is_cleaning_up(lane) ? "clean up" : operation_kind_name(operation->kind),
                    lane->sandbox.text, failure->text);
    if (is_cleaning_up(lane)) {
        enter(lane, PHASE_RECORD, 0);
        return;
    }
    operation->failure = *failure;
    lane->lost_replies = 0;
    enter(lane, operation->kind == OPERATION_CREATE && !is_stale(lane) ? PHASE_SEND : PHASE_RECORD,
          0);
}

/* False while a fork's snapshot is still being taken, and after it has failed. */
static bool has_its_snapshot(struct lane *lane)
{
    const struct operation_record *operation = &lane->job.operation;
    auto_snapshot_record struct snapshot_record snapshot = {0};
    struct error err;

    if (operation->kind != OPERATION_CREATE || !*operation->snapshot.text || is_cleaning_up(lane))
        return true;
    if (store_get_snapshot(lane->control->store, operation->snapshot.text, &snapshot, NULL, &err) <
        0)
        retry_store(lane, &err);
    else if (require_ready(&snapshot, &err) == 0)
        return true;
    else if (err.code == EAGAIN)
        enter(lane, PHASE_SEND, RETRY_DELAY_MS);
    else
        fail(lane, &err);
    return false;
}

/* Read now and not when the operation was queued, so that a revoked one never comes back. */
static int add_secrets(struct lane *lane, json_t *arguments, struct error *err)
{
    json_t *secrets = NULL;

    if (secrets_for_node(lane->control->store, &lane->job.operation,
                         json_object_get(arguments, "rules"), &secrets, err) < 0)
        return error_pass(err);
    json_object_set_new(arguments, "secrets", secrets);
    return 0;
}

/* False if there is no call to make now. */
static bool has_its_node(struct lane *lane, enum operation_kind kind)
{
    struct error err;
    int passage =
        lane->control->dialler ? passage_plan(lane->control, &lane->job, kind, &err) : PASSAGE_CALL;

    if (passage < 0)
        retry_store(lane, &err);
    else if (passage == PASSAGE_FAILED)
        fail(lane, &err);
    else if (passage == PASSAGE_WAIT)
        enter(lane, PHASE_SEND, RETRY_DELAY_MS);
    else if (passage == PASSAGE_DONE)
        enter(lane, PHASE_RECORD, 0);
    lane->job.cleaned_up |= passage == PASSAGE_DONE && is_cleaning_up(lane);
    return passage == PASSAGE_CALL || passage == PASSAGE_FETCH;
}

/* A snapshot's size is known only once it is taken, so those that wait in line count as nothing. */
static bool fits_quota(struct lane *lane)
{
    struct error err;

    if (quota_check(lane->control->store, lane->job.operation.project, "disk_mib", 1, &err) >= 0)
        return true;
    if (err.code == EDQUOT)
        fail(lane, &err);
    else
        retry_store(lane, &err);
    return false;
}

static void send_request(struct lane *lane)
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
    auto_json json_t *arguments = json_pack("{s:s, s:s}", "sandbox", lane->sandbox.text,
                                            "operation", lane->job.operation.id.text);
    enum operation_kind kind = is_cleaning_up(lane) ? OPERATION_DELETE : lane->job.operation.kind;
    struct error err;

    if (is_stale(lane) && kind != OPERATION_CREATE) {
        (void)error_refuse(
            &err, ECANCELED, "canceled",
            "the database was set back, and this may have been done since; ask again");
        fail(lane, &err);
        return;
    }
    /* Of a sandbox's settings, only its rules concern the node. */
    if (json_object_get(lane->job.arguments, "changes") &&
        !json_object_get(lane->job.arguments, "rules")) {
        enter(lane, PHASE_RECORD, 0);
        return;
    }
    if (!has_its_snapshot(lane))
        return;
    if (may_wait(lane) && !room_is_turn(lane->control, &lane->job.operation)) {
        wait_in_line(lane);
        return;
    }
    if ((kind == OPERATION_SNAPSHOT && !fits_quota(lane)) || !has_its_node(lane, kind))
        return;
    if (!is_cleaning_up(lane))
        json_object_update_missing(arguments,
                                   lane->job.fetch ? lane->job.fetch : lane->job.arguments);
    if (kind != OPERATION_DELETE && add_secrets(lane, arguments, &err) < 0) {
        retry_store(lane, &err);
        return;
    }
    if (lane->control->dialler)
        passage_stamp(lane->control, &lane->job, arguments);
    lane->connection = node_client_dial(lane->control, lane->job.node.text, &err);
    if (lane->connection < 0)
        enter(lane, PHASE_SEND, RETRY_DELAY_MS);
    else if (channel_request(lane->connection, lane->job.fetch ? "sandbox.fetch" : calls[kind],
                             arguments, &err) < 0)
        fail(lane, &err);
    else
        enter(lane, PHASE_AWAIT, OPERATION_TIMEOUT_MS);
}

static void arrive(struct lane *lane, const json_t *status)
{
    auto_json json_t *arguments =
        json_pack("{sO*}", "rules", json_object_get(lane->job.fetch, "rules"));
    struct error err;

    enter(lane, PHASE_SEND, 0);
    if (add_secrets(lane, arguments, &err) < 0 ||
        passage_arrive(lane->control, &lane->job, status, json_object_get(arguments, "secrets"),
                       &err) < 0)
        retry_store(lane, &err);
}

static void take_reply(struct lane *lane)
{
    auto_json json_t *status = NULL;
    struct error err;
    int timeout_ms = deadline_left(lane->not_before) ? REPLY_TIMEOUT_MS : 0;

    if (channel_await(lane->connection, &status, timeout_ms, &err) < 0) {
        struct error ignored; /* record tries again */

        (void)passage_retreat(lane->control, &lane->job, &ignored);
        if (lane->control->dialler && text_equal(err.reason, "no_capacity") &&
            passage_turn_back(lane->control, &lane->job) && ++lane->refusals < MAX_REFUSALS)
            enter(lane, PHASE_SEND, 0);
        else
            fail(lane, &err);
        return;
    }
    if (lane->job.fetch) {
        arrive(lane, status);
        return;
    }
    if (is_cleaning_up(lane))
        lane->job.cleaned_up = true;
    else
        lane->job.status = take_pointer(status);
    enter(lane, PHASE_RECORD, 0);
}

/* Those that miss this look again after RETRY_DELAY_MS. */
static void release_forks(struct control *control, const char *snapshot)
{
    auto_json json_t *children = NULL;
    struct error ignored;

    (void)store_list_awaiting(control->store, snapshot, &children, &ignored);
    for (size_t i = 0; i < json_array_size(children); i++)
        lane_work(control, json_string_value(json_array_get(children, i)), deadline_after(0));
}

static void record(struct lane *lane)
{
    const struct operation_record *operation = &lane->job.operation;
    struct error err;

    if (passage_retreat(lane->control, &lane->job, &err) < 0 ||
        progress_end(lane->control->store, &lane->job, &err) < 0) {
        retry_store(lane, &err);
        return;
    }
    change_announce(lane->control, lane->sandbox.text);
    if (operation->kind == OPERATION_SNAPSHOT)
        release_forks(lane->control, operation->snapshot.text);
    if (*operation->snapshot.text || operation->kind == OPERATION_DELETE ||
        operation->kind == OPERATION_ENABLE_SNAPSHOTS)
        lane->control->untidy = true;
    if (lane->is_in_line ||
        (operation_moves(operation->kind) && operation->kind != OPERATION_CREATE))
        room_call_next(lane->control);
    enter(lane, PHASE_CLAIM, 0);
}

void lane_give_way(struct lane *lane)
{
    if (!is_cleaning_up(lane))
        (void)error_refuse(&lane->job.operation.failure, ECANCELED, "canceled",
                           "a delete or another later call overtook this operation");
    enter(lane, PHASE_RECORD, 0);
}

bool lane_step(struct lane *lane)
{
    switch (lane->phase) {
    case PHASE_CLAIM:
        return claim(lane);
    case PHASE_SEND:
        send_request(lane);
        break;
    case PHASE_AWAIT:
        take_reply(lane);
        break;
    case PHASE_RECORD:
        record(lane);
        break;
    }
    return true;
}
