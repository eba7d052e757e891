/* The process calls of docs/protocols.md, except process.write. */
#include "keeper/worker/process_input.h"
#include "keeper/worker/process_messages.h"
#include "keeper/worker/process_pump.h"
#include "lib/output/offline.h"
#include "lib/output/replay.h"
#include "protocol/link/fields.h"
#include "protocol/link/process_ops.h"
#include "protocol/reasons.h"

static int add_new(struct processes *table, struct uuid id, const struct process_spec *start,
                   struct process **ret, struct error *err)
{
    auto_buffer struct buffer request = {0};

    if (table->finishing)
        return output_not_running(err);
    if (table->pumps >= PROCESS_LIMIT)
        return error_refuse(err, EAGAIN, REASON_TOO_MANY,
                            "the sandbox already runs %d commands; wait for one, or kill one",
                            PROCESS_LIMIT);
    fields_add_text(&request, PROCESS_ID, id.text);
    if (process_encode_start(start, &request, err) < 0)
        return error_pass(err);

    struct process *process = process_add(table, id);
    process->argv = text_list_clone(&start->argv, &process->arena);
    process->request = request;
    request = (struct buffer){0};
    pump_start(process);
    *ret = process;
    return 0;
}

static int find_or_start(struct processes *table, struct uuid id, const struct process_spec *start,
                         struct process **ret, struct error *err)
{
    auto_record struct record record = RECORD_EMPTY;

    *ret = process_find(table, id);
    if (*ret) {
        (*ret)->users++;
        return 0;
    }
    int result = record_open(table->dir, id, &record, err);
    return result == -ENOENT && start ? add_new(table, id, start, ret, err) : result;
}

/* Finds or starts a process, and waits until it runs. *ret is NULL for a process that exists only
 * on disk. The follower, if any, is attached before the first byte of output. The caller releases
 * the process and detaches the follower, even after a failure. */
static int acquire(struct processes *table, struct call *call, const char *name,
                   const struct process_spec *start, struct follower *follower,
                   struct process **ret, struct error *err)
{
    scoped_lock(&table->lock);
    struct uuid id;

    if (record_parse_id(name, &id, err) < 0 || find_or_start(table, id, start, ret, err) < 0)
        return error_pass(err);

    struct process *process = *ret;
    if (!process)
        return 0;
    if (follower) {
        follower->next = process->followers;
        process->followers = follower;
    }
    while (process->state == PROCESS_STARTING) {
        if (!condition_wait(&process->changed, &table->lock, deadline_after(CALLER_CHECK_MS)) &&
            caller_has_left(call->fd))
            return caller_left_error(err);
    }
    if (process->state == PROCESS_REFUSED) {
        *err = process->failure;
        return error_pass(err);
    }
    return 0;
}

static void describe(struct process *process, struct call *call)
{
    pthread_mutex_lock(&process->table->lock);
    struct process_info description = process->description;
    pthread_mutex_unlock(&process->table->lock);

    call_set_result(call, process_info_message(&description));
}

static int serve_list(void *context, struct call *call, struct error *err)
{
    return output_serve_list(((struct processes *)context)->dir, call, err);
}

static int serve_get(void *context, struct call *call, struct error *err)
{
    return output_serve_get(((struct processes *)context)->dir, call, err);
}

static int serve_start(void *context, struct call *call, struct error *err)
{
    auto_process struct process *process = NULL;
    struct process_start_request request = {0};

    if (call_decode(call, process_start_request_target(&request), err) < 0 ||
        acquire(context, call, request.process, &request.spec, NULL, &process, err) < 0)
        return error_pass(err);
    if (!process)
        return serve_get(context, call, err);
    describe(process, call);
    return 0;
}

static uint64_t logged_end(struct process *process)
{
    scoped_lock(&process->table->lock);
    return process->log_end;
}

/* Tells the pump how far the follower is, and waits until the log goes further. 0 if it never
 * will, for the process is over. */
static int await_more(struct process *process, struct follower *follower,
                      const struct replay *replay, uint64_t *ret_end, struct error *err)
{
    scoped_lock(&process->table->lock);

    follower->position = replay->reader.at.position;
    if (process->held_back)
        pthread_cond_broadcast(&process->changed);
    while (follower->position >= process->log_end) {
        if (process->state != PROCESS_RUNNING)
            return process->description.exit ? 0 : output_not_running(err);
        if (!condition_wait(&process->changed, &process->table->lock,
                            deadline_after(CALLER_CHECK_MS)) &&
            caller_has_left(replay->fd))
            return caller_left_error(err);
    }
    *ret_end = process->log_end;
    return 1;
}

static int follow(struct process *process, struct follower *follower, struct call *call,
                  uint64_t after, struct error *err)
{
    auto_replay struct replay replay = replay_new(call->fd, process->record.folder);
    uint64_t end = logged_end(process);
    int more;

    describe(process, call);
    if (call_reply(call, err) < 0 || replay_begin(&replay, after, end, err) < 0)
        return error_pass(err);
    while ((more = await_more(process, follower, &replay, &end, err)) > 0) {
        if (replay_step(&replay, end, err) < 0)
            return error_pass(err);
    }
    return more < 0 ? more : replay_finish(&replay, process->description.exit, err);
}

static void stop_following(struct process *process, struct follower *follower)
{
    scoped_lock(&process->table->lock);
    struct follower **link = &process->followers;

    while (*link != follower)
        link = &(*link)->next;
    *link = follower->next;
    pthread_cond_broadcast(&process->changed);
    pthread_cond_broadcast(&process->table->user_left);
}

static int serve_read(void *context, struct call *call, struct error *err)
{
    struct processes *table = context;
    auto_process struct process *process = NULL;
    struct process_read_request request = {0};
    struct follower follower = {.position = LOG_FIRST_POSITION};

    if (call_decode(call, process_read_request_target(&request), err) < 0)
        return error_pass(err);

    int result = acquire(table, call, request.process, request.start,
                         request.follow ? &follower : NULL, &process, err);
    if (!process || !request.follow)
        return result < 0 ? result : output_serve_read(table->dir, call, err);
    if (result == 0)
        result = follow(process, &follower, call, request.after, err);
    stop_following(process, &follower);
    return result;
}

/* Sends an operation on a process to the guest. For a process that has ended this does nothing and
 * succeeds, so the call can be repeated. */
static int tell_guest(struct processes *table, struct call *call, const char *name,
                      uint16_t operation, struct buffer *request, struct error *err)
{
    auto_process struct process *process = NULL;
    auto_stream struct stream *stream = NULL;
    auto_buffer struct buffer reply = {0};

    if (acquire(table, call, name, NULL, NULL, &process, err) < 0)
        return error_pass(err);
    if (!process)
        return 0;
    fields_add_text(request, PROCESS_ID, process->id.text);
    if (link_open(table->link, operation, buffer_bytes(request), &stream, err) < 0 ||
        await_guest(stream, call->fd, &reply, err) < 0)
        return error_is(err, REASON_PROCESS_NOT_FOUND) ? 0 : error_pass(err);
    return 0;
}

static int serve_signal(void *context, struct call *call, struct error *err)
{
    auto_buffer struct buffer request = {0};
    struct process_signal_request wanted = {0};

    if (call_decode(call, process_signal_request_target(&wanted), err) < 0 ||
        process_encode_signal(wanted.signal, &request, err) < 0)
        return error_pass(err);
    return tell_guest(context, call, wanted.process, LINK_PROCESS_SIGNAL, &request, err);
}

static int serve_resize(void *context, struct call *call, struct error *err)
{
    auto_buffer struct buffer request = {0};
    struct process_resize_request wanted = {0};

    if (call_decode(call, process_resize_request_target(&wanted), err) < 0 ||
        process_encode_size(wanted.size, &request, err) < 0)
        return error_pass(err);
    return tell_guest(context, call, wanted.process, LINK_PROCESS_RESIZE, &request, err);
}

const struct call_handler process_calls[] = {
    {CALL_PROCESS_LIST, serve_list},           {CALL_PROCESS_GET, serve_get},
    {CALL_PROCESS_READ, serve_read},           {CALL_PROCESS_START, serve_start},
    {CALL_PROCESS_WRITE, process_serve_write}, {CALL_PROCESS_SIGNAL, serve_signal},
    {CALL_PROCESS_RESIZE, serve_resize},       {0},
};
