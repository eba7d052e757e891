#include "server/api/native/tunnel.h"

#include <poll.h>

#include "lib/http/relay.h"
#include "protocol/reasons.h"
#include "server/api/native/attach_token.h"
#include "server/control/resources/ports.h"

#define PIECE_SIZE (64 * KIB)
#define MESSAGE_LIMIT (4 * MIB)

static void carry_messages(struct websocket *socket, int guest)
{
    struct transport port = transport_of_socket(guest);
    auto_free uint8_t *piece = alloc_resize(NULL, 1, PIECE_SIZE);
    auto_buffer struct buffer unsent = {0};

    while (websocket_flush(socket) == 0) {
        ssize_t got = websocket_backlog(socket) ? -EAGAIN : port.read(&port, piece, PIECE_SIZE);
        if (got > 0)
            websocket_queue_binary(socket, bytes_of(piece, got));
        else if (got != -EAGAIN)
            return;

        int received = unsent.len ? 0 : websocket_receive(socket, &unsent);
        if (received < 0)
            return;
        ssize_t put =
            unsent.len ? port.write(&port, &(struct iovec){unsent.ptr, unsent.len}, 1) : 0;
        if (put && put != -EAGAIN)
            buffer_drop_front(&unsent, put < 0 ? unsent.len : (size_t)put);
        if (got > 0 || received || (put && put != -EAGAIN))
            continue;

        short events =
            (short)((websocket_backlog(socket) ? 0 : POLLIN) | (unsent.len ? POLLOUT : 0));
        struct pollfd watched[] = {websocket_watch(socket, !unsent.len),
                                   {events ? guest : -1, events}};
        (void)poll(watched, COUNT_OF(watched), FOREVER);
        if (unsent.len && watched[0].revents & (POLLRDHUP | POLLHUP | POLLERR))
            return;
    }
}

static int carry_raw(struct http_exchange *http, int guest, struct error *err)
{
    struct transport port = transport_of_socket(guest);

    if (http_switch_protocols(http, "tcp", err) < 0)
        return error_pass(err);
    transport_relay((struct relay_end){&http->connection->transport, http->connection->unread},
                    (struct relay_end){&port});
    return 0;
}

int native_tunnel(struct api_request *request, struct websocket *socket, struct error *err)
{
    const struct http_head *head = request->http->head;
    bool is_raw = !socket && http_field_has(head, "Upgrade", "tcp") && !head->body_length;
    auto_buffer struct buffer subprotocol = {0};
    struct error refusal;

    if (!is_raw && websocket_check(head, &refusal) < 0)
        return error_refuse(err, EINVAL, REASON_BAD_REQUEST, "%s", refusal.text);

    auto_fd int guest =
        control_connect_port(request->control, &request->caller, request->session.sandbox.text,
                             request->session.port, err);
    if (guest < 0)
        return error_pass(err);
    if (is_raw)
        return carry_raw(request->http, guest, err);
    if (socket) {
        carry_messages(socket, guest);
        return 0;
    }
    if (websocket_accept(request->http,
                         native_token_subprotocol(head, &subprotocol) ? buffer_text(&subprotocol)
                                                                      : NULL,
                         MESSAGE_LIMIT, &socket, err) < 0)
        return error_pass(err);
    carry_messages(socket, guest);
    websocket_close(socket, WEBSOCKET_NORMAL);
    return 0;
}
