#include "lib/http/websocket.h"

#include <openssl/evp.h>
#include <openssl/sha.h>
#include <wslay/wslay.h>

#define KEY_LENGTH 24
#define HANDSHAKE_SUFFIX "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
/* Past this nothing more is read, so a client that only sends cannot pile up replies. */
#define BACKLOG_LIMIT (4 * MIB)
/* Bounds the time that a flood of control frames can take from the caller's loop. */
#define READS_PER_RECEIVE 1024

struct websocket {
    struct http_connection *connection;
    wslay_event_context_ptr frames;
    struct buffer received; /* whole messages, each after its 32-bit length */
    struct buffer backlog;
    size_t backlog_sent;
    int reads_left;
};

int websocket_check(const struct http_head *head, struct error *err)
{
    const char *key = http_field(head, "Sec-WebSocket-Key");

    if (!text_equal(head->method, "GET") || head->is_http_1_0 || head->body_length ||
        !http_field_has(head, "Upgrade", "websocket") ||
        !http_field_has(head, "Connection", "upgrade") || !key || strlen(key) != KEY_LENGTH)
        return error_say(err, EINVAL, "this address takes only a WebSocket handshake");
    if (!text_equal(http_field(head, "Sec-WebSocket-Version"), "13"))
        return error_say(err, EINVAL, "Sec-WebSocket-Version must be 13");
    return 0;
}

static bool can_read(const struct websocket *socket)
{
    return websocket_backlog(socket) < BACKLOG_LIMIT;
}

static ssize_t on_read(wslay_event_context_ptr frames, uint8_t *into, size_t size, int flags,
                       void *argument)
{
    struct websocket *socket = argument;
    struct http_connection *connection = socket->connection;
    bool has_had_enough =
        socket->received.len || (--socket->reads_left < 0 && !connection->unread.len);
    ssize_t got = has_had_enough ? -ETIMEDOUT : http_connection_fill(connection, 0);
    struct bytes piece;

    if (got <= 0 || !bytes_take(&connection->unread, min_size(size, got), &piece)) {
        wslay_event_set_error(frames, got == -ETIMEDOUT ? WSLAY_ERR_WOULDBLOCK
                                                        : WSLAY_ERR_CALLBACK_FAILURE);
        return -1;
    }
    memcpy(into, piece.ptr, piece.len);
    return (ssize_t)piece.len;
}

static ssize_t on_write(wslay_event_context_ptr frames, const uint8_t *data, size_t size, int flags,
                        void *argument)
{
    struct websocket *socket = argument;

    buffer_append(&socket->backlog, bytes_of(data, size));
    return (ssize_t)size;
}

static void on_message(wslay_event_context_ptr frames,
                       const struct wslay_event_on_msg_recv_arg *message, void *argument)
{
    struct websocket *socket = argument;

    if (wslay_is_ctrl_frame(message->opcode))
        return;
    buffer_append_integer(&socket->received, 4, message->msg_length);
    buffer_append(&socket->received, bytes_of(message->msg, message->msg_length));
}

int websocket_accept(struct http_exchange *exchange, const char *subprotocol, size_t message_limit,
                     struct websocket **ret, struct error *err)
{
    static const struct wslay_event_callbacks callbacks = {
        .recv_callback = on_read, .send_callback = on_write, .on_msg_recv_callback = on_message};
    auto_free char *challenge =
        text_format("%s" HANDSHAKE_SUFFIX, http_field(exchange->head, "Sec-WebSocket-Key"));
    uint8_t digest[SHA_DIGEST_LENGTH];
    char answer[2 * SHA_DIGEST_LENGTH];

    SHA1((const uint8_t *)challenge, strlen(challenge), digest);
    EVP_EncodeBlock((uint8_t *)answer, digest, sizeof(digest));
    http_add_field(exchange, "Sec-WebSocket-Accept", answer);
    if (subprotocol)
        http_add_field(exchange, "Sec-WebSocket-Protocol", subprotocol);
    if (http_switch_protocols(exchange, "websocket", err) < 0)
        return error_pass(err);

    struct websocket *socket = alloc_zeroed(sizeof(*socket));
    socket->connection = exchange->connection;
    if (wslay_event_context_server_init(&socket->frames, &callbacks, socket) != 0)
        abort();
    wslay_event_config_set_max_recv_msg_length(socket->frames, message_limit);
    *ret = socket;
    return 0;
}

int websocket_receive(struct websocket *socket, struct buffer *message)
{
    if (!socket->received.len && can_read(socket) && wslay_event_want_read(socket->frames)) {
        socket->reads_left = READS_PER_RECEIVE;
        if (wslay_event_recv(socket->frames) != 0)
            wslay_event_shutdown_read(socket->frames);
        (void)wslay_event_send(socket->frames);
    }

    struct bytes waiting = buffer_bytes(&socket->received), first;
    uint64_t length;
    if (!bytes_take_integer(&waiting, 4, &length) || !bytes_take(&waiting, length, &first))
        return wslay_event_want_read(socket->frames) ? 0 : -ECONNRESET;
    message->len = 0;
    buffer_append(message, first);
    buffer_drop_front(&socket->received, socket->received.len - waiting.len);
    return 1;
}

static void queue(struct websocket *socket, uint8_t opcode, struct bytes payload)
{
    /* It fails only after a close frame, when nothing more may be sent. */
    (void)wslay_event_queue_msg(socket->frames,
                                &(struct wslay_event_msg){opcode, payload.ptr, payload.len});
    (void)wslay_event_send(socket->frames);
}

void websocket_queue_text(struct websocket *socket, struct bytes text)
{
    queue(socket, WSLAY_TEXT_FRAME, text);
}

void websocket_queue_binary(struct websocket *socket, struct bytes data)
{
    queue(socket, WSLAY_BINARY_FRAME, data);
}

void websocket_queue_ping(struct websocket *socket)
{
    queue(socket, WSLAY_PING, bytes_of_text(""));
}

size_t websocket_backlog(const struct websocket *socket)
{
    return socket->backlog.len - socket->backlog_sent;
}

static struct iovec unsent(const struct websocket *socket)
{
    return (struct iovec){(char *)buffer_text(&socket->backlog) + socket->backlog_sent,
                          websocket_backlog(socket)};
}

int websocket_flush(struct websocket *socket)
{
    struct transport *transport = &socket->connection->transport;
    struct iovec part = unsent(socket);
    ssize_t put = part.iov_len ? transport->write(transport, &part, 1) : 0;

    if (put < 0)
        return put == -EAGAIN ? 0 : (int)put;
    socket->backlog_sent += put;
    if (socket->backlog_sent >= websocket_backlog(socket)) {
        buffer_drop_front(&socket->backlog, socket->backlog_sent);
        socket->backlog_sent = 0;
    }
    return 0;
}

struct pollfd websocket_watch(const struct websocket *socket, bool wants_messages)
{
    return (struct pollfd){.fd = socket->connection->transport.fd,
                           .events = (short)(POLLRDHUP |
                                             (wants_messages && can_read(socket) ? POLLIN : 0) |
                                             (websocket_backlog(socket) ? POLLOUT : 0))};
}

void websocket_close(struct websocket *socket, enum websocket_status status)
{
    (void)wslay_event_queue_close(socket->frames, status, NULL, 0);
    (void)wslay_event_send(socket->frames);
    wslay_event_context_free(socket->frames);

    struct iovec part = unsent(socket);
    if (transport_write(&socket->connection->transport, &part, 1, HTTP_STALL_TIMEOUT_MS) < 0)
        socket->connection->transport.close_write(&socket->connection->transport);
    buffer_free(&socket->received);
    buffer_free(&socket->backlog);
    free(socket);
}
