#include "keeper/worker/qmp.h"

#include <poll.h>

#define MESSAGE_LIMIT (64 * KIB)
#define READ_SIZE (4 * KIB)
/* A pause waits for the guest's writes to reach the host's disk. */
#define TIMEOUT_MS 120000
#define EVENTS_AT_ONCE 64
/* For the rest of one that has begun to arrive. */
#define EVENT_TIMEOUT_MS 5

static int read_more(struct qmp *qmp, int64_t deadline, struct error *err)
{
    if (qmp->input.len > MESSAGE_LIMIT)
        return error_say(err, EPROTO, "QEMU sent a message of over %d bytes", (int)MESSAGE_LIMIT);
    if (deadline_left(deadline) == 0 || io_wait(qmp->fd, POLLIN, deadline) < 0)
        return error_say(err, ETIMEDOUT, "QEMU did not answer in %d s", TIMEOUT_MS / 1000);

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

static int next_message(struct qmp *qmp, int64_t deadline, json_t **ret, struct error *err)
{
    const uint8_t *end;

    while (!(end = find_line_end(qmp))) {
        if (read_more(qmp, deadline, err) < 0)
            return error_pass(err);
    }
    size_t length = end - qmp->input.ptr + 1;
    int result = json_parse(bytes_of(qmp->input.ptr, length), ret, err);
    buffer_drop_front(&qmp->input, length);
    if (result < 0)
        return error_wrap(err, "QEMU's monitor");

    if (text_equal(json_get_text(*ret, "event", ""), "MIGRATION") &&
        text_equal(json_get_text(json_object_get(*ret, "data"), "status", ""), "completed"))
        qmp->loaded = true;
    if (text_equal(json_get_text(*ret, "event", ""), "BLOCK_IO_ERROR") &&
        text_equal(json_get_text(json_object_get(*ret, "data"), "action", ""), "stop"))
        qmp->stalled = true;
    return 0;
}

void qmp_take_events(struct qmp *qmp)
{
    struct error ignored;

    for (int i = 0; i < EVENTS_AT_ONCE; i++) {
        auto_json json_t *message = NULL;

        if ((!find_line_end(qmp) && io_wait(qmp->fd, POLLIN, deadline_after(0)) < 0) ||
            next_message(qmp, deadline_after(EVENT_TIMEOUT_MS), &message, &ignored) < 0)
            return;
    }
}

/* Reads one message: 1 if it was the awaited reply, 0 if another. */
static int take_reply(struct qmp *qmp, int64_t deadline, json_t **ret, struct error *err)
{
    auto_json json_t *message = NULL;

    if (next_message(qmp, deadline, &message, err) < 0)
        return error_pass(err);
    if (json_get_integer(message, "id", -1) != qmp->last_id)
        return 0;

    json_t *result = json_object_get(message, "return");
    if (!result)
        return error_say(err, EIO, "QEMU refused: %.200s",
                         json_get_text(json_object_get(message, "error"), "desc", "no reason"));
    if (ret)
        *ret = json_incref(result);
    return 1;
}

int qmp_await(struct qmp *qmp, json_t **ret, struct error *err)
{
    int64_t deadline = deadline_after(TIMEOUT_MS);
    int result = 0;

    while (result == 0)
        result = take_reply(qmp, deadline, ret, err);
    return result < 0 ? result : 0;
}

int qmp_await_or_readable(struct qmp *qmp, int fd, struct error *err)
{
    int64_t deadline = deadline_after(TIMEOUT_MS);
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
    int64_t deadline = deadline_after(TIMEOUT_MS);

    while (!qmp->loaded) {
        if (take_reply(qmp, deadline, NULL, err) < 0)
            return error_pass(err);
    }
    return 0;
}

int qmp_send(struct qmp *qmp, const char *command, json_t *arguments, struct error *err)
{
    auto_json json_t *request = json_pack("{s:s, s:I, s:o*}", "execute", command, "id",
                                          (json_int_t)++qmp->last_id, "arguments", arguments);
    auto_buffer struct buffer text = {0};

    json_append_to(&text, request);
    int result = io_write_all(qmp->fd, buffer_bytes(&text), TIMEOUT_MS);
    if (result == -EPIPE || result == -ECONNRESET)
        return error_say(err, ECONNRESET, "QEMU exited");
    return result < 0 ? error_set(err, result, "write to QEMU") : 0;
}

int qmp_call(struct qmp *qmp, const char *command, json_t *arguments, json_t **ret,
             struct error *err)
{
    return qmp_send(qmp, command, arguments, err) < 0 ? error_pass(err) : qmp_await(qmp, ret, err);
}

int qmp_open(struct qmp *qmp, int fd, struct error *err)
{
    auto_json json_t *greeting = NULL;

    /* A reply meant for an earlier keeper can still arrive, so ids never start over. */
    *qmp = (struct qmp){.fd = fd, .last_id = clock_steady_ns()};
    if (next_message(qmp, deadline_after(TIMEOUT_MS), &greeting, err) < 0)
        return error_pass(err);
    return qmp_call(qmp, "qmp_capabilities", NULL, NULL, err);
}

void qmp_close(struct qmp *qmp)
{
    close_fd(&qmp->fd);
    buffer_free(&qmp->input);
}
