#include "keeper/worker/qmp.h"

#include <poll.h>

#define MESSAGE_LIMIT (64 * KIB)
#define READ_SIZE (4 * KIB)
#define EVENTS_AT_ONCE 64
/* How long to wait for the rest of an event that has begun to arrive. */
#define EVENT_TIMEOUT_MS 5

static int read_more(struct qmp *qmp, int64_t deadline, struct error *err)
{
    if (qmp->input.len > MESSAGE_LIMIT)
        return error_say(err, EPROTO, "QEMU sent a message of over %d bytes", (int)MESSAGE_LIMIT);
    if (deadline_left(deadline) == 0 || io_wait(qmp->fd, POLLIN, deadline) < 0)
        return error_say(err, ETIMEDOUT, "QEMU did not answer in %d s", QMP_TIMEOUT_MS / 1000);

    ssize_t got = read(qmp->fd, buffer_reserve(&qmp->input, READ_SIZE), READ_SIZE);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return 0;
    if (got <= 0)
        return error_say(err, ECONNRESET, "QEMU exited");
    buffer_commit(&qmp->input, got);
    return 0;
}

static const uint8_t *find_line_end(const struct qmp *qmp)
{
    return qmp->input.len ? memchr(qmp->input.ptr, '\n', qmp->input.len) : NULL;
}

static int next_message(struct qmp *qmp, int64_t deadline, struct arena *arena,
                        struct qmp_message *ret, struct error *err)
{
    const uint8_t *end;

    while (!(end = find_line_end(qmp))) {
        if (read_more(qmp, deadline, err) < 0)
            return error_pass(err);
    }
    size_t length = end - qmp->input.ptr + 1;
    int result = qmp_message_decode(bytes_of(qmp->input.ptr, length), arena, ret, err);
    buffer_drop_front(&qmp->input, length);
    if (result < 0)
        return error_wrap(err, "QEMU's monitor");

    if (text_equal(ret->event, "MIGRATION") && text_equal(ret->data.status, "completed"))
        qmp->loaded = true;
    if (text_equal(ret->event, "BLOCK_IO_ERROR") && text_equal(ret->data.action, "stop"))
        qmp->stalled = true;
    return 0;
}

void qmp_take_events(struct qmp *qmp)
{
    struct error ignored;

    for (int i = 0; i < EVENTS_AT_ONCE; i++) {
        auto_arena struct arena arena = {0};
        struct qmp_message message = {0};

        if ((!find_line_end(qmp) && io_wait(qmp->fd, POLLIN, deadline_after(0)) < 0) ||
            next_message(qmp, deadline_after(EVENT_TIMEOUT_MS), &arena, &message, &ignored) < 0)
            return;
    }
}

/* Reads one message: 1 if it was the awaited reply, 0 if another. */
static int take_reply(struct qmp *qmp, int64_t deadline, struct qmp_details *ret, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct qmp_message message = {0};

    if (next_message(qmp, deadline, &arena, &message, err) < 0)
        return error_pass(err);
    if (integer_or(message.id, -1) != qmp->last_id)
        return 0;
    if (!message.result)
        return error_say(err, EIO, "QEMU refused: %.200s",
                         message.error.desc ? message.error.desc : "no reason");
    if (ret)
        *ret = *message.result;
    return 1;
}

int qmp_await(struct qmp *qmp, struct qmp_details *ret, struct error *err)
{
    int64_t deadline = deadline_after(QMP_TIMEOUT_MS);
    int result = 0;

    while (result == 0)
        result = take_reply(qmp, deadline, ret, err);
    return result < 0 ? result : 0;
}

int qmp_await_or_readable(struct qmp *qmp, int fd, struct error *err)
{
    int64_t deadline = deadline_after(QMP_TIMEOUT_MS);
    int result = 0;

    while (result == 0) {
        struct pollfd watched[] = {{fd, POLLIN}, {qmp->fd, POLLIN}};
        if (!find_line_end(qmp) && poll(watched, COUNT_OF(watched), deadline_left(deadline)) < 0)
            continue;
        if (watched[0].revents)
            return 1;
        result = take_reply(qmp, deadline, NULL, err);
    }
    return result < 0 ? result : 0;
}

int qmp_await_loaded(struct qmp *qmp, struct error *err)
{
    int64_t deadline = deadline_after(QMP_TIMEOUT_MS);

    while (!qmp->loaded) {
        if (take_reply(qmp, deadline, NULL, err) < 0)
            return error_pass(err);
    }
    return 0;
}

int qmp_send(struct qmp *qmp, const char *command, const struct qmp_arguments *arguments,
             struct error *err)
{
    auto_buffer struct buffer text = {0};

    qmp_command_encode(&(struct qmp_command){command, ++qmp->last_id, arguments}, &text);
    int result = io_write_all(qmp->fd, buffer_bytes(&text), QMP_TIMEOUT_MS);
    if (result == -EPIPE || result == -ECONNRESET)
        return error_say(err, ECONNRESET, "QEMU exited");
    return result < 0 ? error_set(err, result, "write to QEMU") : 0;
}

int qmp_call(struct qmp *qmp, const char *command, const struct qmp_arguments *arguments,
             struct qmp_details *ret, struct error *err)
{
    return qmp_send(qmp, command, arguments, err) < 0 ? error_pass(err) : qmp_await(qmp, ret, err);
}

int qmp_open(struct qmp *qmp, int fd, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct qmp_message greeting = {0};

    /* A reply meant for an earlier keeper can still arrive, so ids never start over. */
    *qmp = (struct qmp){.fd = fd, .last_id = clock_steady_ns()};
    if (next_message(qmp, deadline_after(QMP_TIMEOUT_MS), &arena, &greeting, err) < 0)
        return error_pass(err);
    return qmp_call(qmp, "qmp_capabilities", NULL, NULL, err);
}

void qmp_close(struct qmp *qmp)
{
    close_fd(&qmp->fd);
    buffer_free(&qmp->input);
}
