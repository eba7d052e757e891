#include "lib/upstream/proxy.h"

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

    const char *text = buffer_text(&head);
    long status =
        text_starts_with(text, "HTTP/1.") ? strtol(text + strcspn(text, " "), NULL, 10) : 0;
    return status >= 200 && status < 300
               ? 0
               : error_say(err, EPROTO, "the upstream proxy answered %ld", status);
}

int proxy_connect(const json_t *proxy, const char *host, int port, int cancel, struct error *err)
{
    const char *authorization = json_get_text(proxy, "authorization", NULL);
    auto_free char *target =
        strchr(host, ':') ? text_format("[%s]:%d", host, port) : text_format("%s:%d", host, port);
    auto_buffer struct buffer request = {0};
    struct addresses addresses;
    size_t winner;

    if (upstream_resolve(json_get_text(proxy, "host", ""), &addresses, err) < 0)
        return error_wrap(err, "the upstream proxy");
    auto_fd int socket =
        upstream_connect(&addresses, (int)json_get_integer(proxy, "port", 0), cancel, &winner, err);
    if (socket < 0)
        return error_wrap(err, "the upstream proxy");

    buffer_printf(&request, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n", target, target);
    if (authorization)
        buffer_printf(&request, "Proxy-Authorization: %s\r\n", authorization);
    buffer_printf(&request, "\r\n");
    if (io_write_all(socket, buffer_bytes(&request), UPSTREAM_TIMEOUT_MS) < 0)
        return error_say(err, EPROTO, "the upstream proxy hung up");
    return await_consent(socket, err) < 0 ? error_pass(err) : take_fd(&socket);
}
