#include "keeper/worker/firecracker_api.h"

#include <poll.h>

#include "lib/http/reply_head.h"

#define REPLY_LIMIT (64 * KIB)
#define READ_STEP 4096
#define CONNECT_REPLY_LIMIT 32

int firecracker_parse_reply(struct bytes input, struct firecracker_reply *ret)
{
    struct reply_head head = {0};
    int taken = reply_head_take(&input, &head);

    if (taken <= 0)
        return taken < 0 || input.len > REPLY_LIMIT ? -EPROTO : 0;
    if (head.status < 200 || head.status > 599 || head.content_length > REPLY_LIMIT)
        return -EPROTO;
    ret->status = head.status;
    return bytes_take(&input, head.content_length, &ret->body);
}

static int receive_reply(int fd, struct buffer *input, struct firecracker_reply *ret,
                         struct error *err)
{
    int64_t deadline = deadline_after(FIRECRACKER_TIMEOUT_MS);
    int parsed;

    while ((parsed = firecracker_parse_reply(buffer_bytes(input), ret)) == 0) {
        if (io_wait(fd, POLLIN, deadline) < 0)
            return error_say(err, ETIMEDOUT, "Firecracker did not answer");
        ssize_t got = read(fd, buffer_reserve(input, READ_STEP), READ_STEP);
        if (got > 0)
            buffer_commit(input, got);
        else if (got == 0 || (errno != EAGAIN && errno != EINTR))
            return error_say(err, ECONNRESET, "Firecracker exited");
    }
    return parsed < 0 ? error_say(err, EPROTO, "Firecracker's reply is malformed") : 0;
}

int firecracker_call(int fd, const char *method, const char *path, struct message body,
                     struct firecracker_answer *ret, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct firecracker_answer answer = {0};
    auto_buffer struct buffer content = {0};
    auto_buffer struct buffer request = {0};
    auto_buffer struct buffer input = {0};
    struct firecracker_reply reply = {0};

    if (body.schema)
        message_encode(body, ENCODE_COMPACT, &content);
    buffer_printf(&request, "%s %s HTTP/1.1\r\nContent-Length: %zu\r\n\r\n%s", method, path,
                  content.len, buffer_text(&content));
    if (io_write_all(fd, buffer_bytes(&request), FIRECRACKER_TIMEOUT_MS) < 0)
        return error_say(err, ECONNRESET, "Firecracker exited");
    if (receive_reply(fd, &input, &reply, err) < 0)
        return error_pass(err);

    int parsed = reply.body.len ? firecracker_answer_decode(reply.body, &arena, &answer, err) : 0;
    if (reply.status >= 300)
        return error_say(err, EIO, "Firecracker refused %s %s: %.400s", method, path,
                         answer.fault_message ? answer.fault_message : "it gave no reason");
    if (parsed < 0)
        return error_wrap(err, "Firecracker's reply to %s %s", method, path);
    answer.fault_message = NULL;
    if (ret)
        *ret = answer;
    return 0;
}

int firecracker_connect_port(int fd, int port, int64_t deadline, struct error *err)
{
    auto_free char *request = text_format("CONNECT %d\n", port);
    int result = io_write_all(fd, bytes_of_text(request), deadline_left(deadline));

    /* Byte by byte, since the guest's own bytes may follow "OK PORT\n" at once. */
    for (int count = 0; result >= 0 && count < CONNECT_REPLY_LIMIT; count++) {
        char byte;
        result = io_read_exactly(fd, &byte, 1, deadline_left(deadline));
        if (result >= 0 && byte == '\n')
            return 0;
    }
    return error_say(err, result == -ETIMEDOUT ? ETIMEDOUT : ECONNRESET,
                     "the guest agent is not listening");
}
