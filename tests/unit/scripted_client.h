/* A whole HTTP connection in memory, served by a handler that echoes. */
#pragma once

#include "lib/http/server.h"
#include "lib/http/websocket.h"

#define ECHO_LIMIT 1000
#define HANDSHAKE                                                                                  \
    "GET / HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n" \
    "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\r\n"

struct scripted_client {
    struct bytes unsent;
    size_t piece; /* the most that one read gives */
    struct buffer *received;
};

static ssize_t scripted_read(struct transport *transport, void *into, size_t size)
{
    struct scripted_client *client = transport->state;
    struct bytes piece;

    if (!client->unsent.len ||
        !bytes_take(&client->unsent, min_size(min_size(size, client->piece), client->unsent.len),
                    &piece))
        return 0;
    memcpy(into, piece.ptr, piece.len);
    return (ssize_t)piece.len;
}

static ssize_t scripted_write(struct transport *transport, const struct iovec *parts, int count)
{
    struct scripted_client *client = transport->state;

    buffer_append(client->received, bytes_of(parts->iov_base, parts->iov_len));
    return (ssize_t)parts->iov_len;
}

static void scripted_close(struct transport *transport)
{
}

static void echo_refusal(void *context, struct http_exchange *exchange, int status, const char *why)
{
    http_reply(exchange, status, "text/plain", bytes_of_text(why));
}

static void echo_messages(struct http_exchange *exchange)
{
    auto_buffer struct buffer message = {0};
    struct websocket *socket;
    struct error err;
    int got;

    if (websocket_accept(exchange, NULL, ECHO_LIMIT, &socket, &err) < 0)
        return;
    while ((got = websocket_receive(socket, &message)) >= 0 && websocket_flush(socket) == 0)
        if (got)
            websocket_queue_text(socket, buffer_bytes(&message));
    websocket_close(socket, WEBSOCKET_NORMAL);
}

/* Replies "[PATH|the parameter q|BODY]". */
static void echo(void *context, struct http_exchange *exchange)
{
    const char *parameter = http_query(&exchange->target, "q");
    auto_buffer struct buffer body = {0}, reply = {0};
    struct error err;

    if (websocket_check(exchange->head, &err) == 0) {
        echo_messages(exchange);
    } else if (http_read_whole_body(exchange, ECHO_LIMIT, &body, &err) < 0) {
        echo_refusal(NULL, exchange, err.code == EFBIG ? 413 : 400, err.text);
    } else {
        buffer_printf(&reply, "[%s|%s|%s]", buffer_text(&exchange->target.path),
                      parameter ? parameter : "", buffer_text(&body));
        http_reply(exchange, 200, "text/plain", buffer_bytes(&reply));
    }
}

static void converse(struct bytes input, size_t piece, struct buffer *into)
{
    struct scripted_client client = {input, piece, into};
    struct http_service service = {.handle = echo, .refuse = echo_refusal};

    http_serve_transport(
        &service, (struct transport){-1, &client, scripted_read, scripted_write, scripted_close});
}
