#include "lib/upstream/proxy.h"

#include "lib/http/reply_head.h"
#include "lib/upstream/upstream.h"

#define HEAD_LIMIT (16 * KIB)

/* A byte at a time, since what follows the head belongs to the guest. */
static int await_consent(int socket, struct error *err)
{
    int64_t deadline = deadline_after(UPSTREAM_TIMEOUT_MS);
    auto_buffer struct buffer head = {0};

    while (head.len < 4 || memcmp(head.ptr + head.len - 4, "\r\n\r\n", 4) != 0) {
        char byte;
        if (head.len == HEAD_LIMIT ||
            io_read_exactly(socket, &byte, 1, deadline_left(deadline)) < 0)
            return error_say(err, EPROTO, "the upstream proxy did not answer");
        buffer_append(&head, bytes_of(&byte, 1));
    }

    struct bytes input = buffer_bytes(&head);
    struct reply_head reply = {0};
    int status = reply_head_take(&input, &reply) > 0 ? reply.status : 0;
    return status >= 200 && status < 300
               ? 0
               : error_say(err, EPROTO, "the upstream proxy answered %d", status);
}

int proxy_connect(const struct upstream_proxy *proxy, const char *host, int port, int cancel,
                  struct error *err)
{
    auto_free char *target =
        strchr(host, ':') ? text_format("[%s]:%d", host, port) : text_format("%s:%d", host, port);
    auto_buffer struct buffer request = {0};
    struct addresses addresses;
    size_t winner;

    if (upstream_resolve(proxy->host, &addresses, err) < 0)
        return error_wrap(err, "the upstream proxy");
    auto_fd int socket = upstream_connect(&addresses, proxy->port, cancel, &winner, err);
    if (socket < 0)
        return error_wrap(err, "the upstream proxy");

    buffer_printf(&request, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n", target, target);
    if (proxy->authorization)
        buffer_printf(&request, "Proxy-Authorization: %s\r\n", proxy->authorization);
    buffer_printf(&request, "\r\n");
    if (io_write_all(socket, buffer_bytes(&request), UPSTREAM_TIMEOUT_MS) < 0)
        return error_say(err, EPROTO, "the upstream proxy hung up");
    return await_consent(socket, err) < 0 ? error_pass(err) : take_fd(&socket);
}
