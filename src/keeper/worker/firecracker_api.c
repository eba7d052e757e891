#include "keeper/worker/firecracker_api.h"

#include <poll.h>

#define FIRST_RETRY_US 200
#define LONGEST_RETRY_US 20000
#define REPLY_LIMIT (64 * KIB)
/* The longest call writes and syncs all of a guest's memory. */
#define CALL_TIMEOUT_MS (10 * 60 * 1000)
#define READ_STEP 4096
#define CONNECT_REPLY_LIMIT 32

int firecracker_parse_reply(struct bytes input, struct firecracker_reply *ret)
{
    static const char length_header[] = "\r\nContent-Length:";
    const uint8_t *blank = input.len ? memmem(input.ptr, input.len, "\r\n\r\n", 4) : NULL;
    struct bytes head;

    if (!blank || !bytes_take(&input, blank + 4 - input.ptr, &head))
        return input.len > REPLY_LIMIT ? -EPROTO : 0;

    auto_free char *text = bytes_to_text(head);
    const char *header = strcasestr(text, length_header);
    long status =
        text_starts_with(text, "HTTP/1.1 ") ? strtol(text + strlen("HTTP/1.1 "), NULL, 10) : 0;
    long length = header ? strtol(header + strlen(length_header), NULL, 10) : 0;
    if (status < 200 || status > 599 || length < 0 || length > REPLY_LIMIT)
        return -EPROTO;
    ret->status = (int)status;
    return bytes_take(&input, length, &ret->body);
}

static int receive_reply(int fd, struct buffer *input, struct firecracker_reply *ret,
                         struct error *err)
{
    int64_t deadline = deadline_after(CALL_TIMEOUT_MS);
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

int firecracker_call(int fd, const char *method, const char *path, json_t *body, json_t **ret,
                     struct error *err)
{
    auto_json json_t *taken = body;
    auto_json json_t *answer = NULL;
    auto_buffer struct buffer content = {0};
    auto_buffer struct buffer request = {0};
    auto_buffer struct buffer input = {0};
    struct firecracker_reply reply = {0};

    if (taken)
        json_append_to(&content, taken);
    buffer_printf(&request, "%s %s HTTP/1.1\r\nContent-Length: %zu\r\n\r\n%s", method, path,
                  content.len, buffer_text(&content));
    if (io_write_all(fd, buffer_bytes(&request), CALL_TIMEOUT_MS) < 0)
        return error_say(err, ECONNRESET, "Firecracker exited");
    if (receive_reply(fd, &input, &reply, err) < 0)
        return error_pass(err);

    int parsed = reply.body.len ? json_parse(reply.body, &answer, err) : 0;
    if (reply.status >= 300)
        return error_say(err, EIO, "Firecracker refused %s %s: %.400s", method, path,
                         json_get_text(answer, "fault_message", "it gave no reason"));
    if (parsed < 0)
        return error_wrap(err, "Firecracker's reply to %s %s", method, path);
    if (ret)
        *ret = take_pointer(answer);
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

void firecracker_back_off(long *pause_us)
{
    if (*pause_us < LONGEST_RETRY_US)
        *pause_us += *pause_us ? *pause_us / 4 : FIRST_RETRY_US;
    (void)usleep(*pause_us);
}
