/* The server's end of a WebSocket, for one thread's poll loop. Only websocket_close blocks. */
#pragma once

#include <poll.h>

#include "lib/http/exchange.h"

enum websocket_status {
    WEBSOCKET_NORMAL = 1000,
    WEBSOCKET_POLICY_VIOLATION = 1008,
    WEBSOCKET_INTERNAL_ERROR = 1011,
    WEBSOCKET_SERVICE_RESTART = 1012,
};

struct websocket;

/* EINVAL if the request is no WebSocket handshake. */
int websocket_check(const struct http_head *head, struct error *err);
/* Answers a checked handshake. subprotocol may be NULL. */
int websocket_accept(struct http_exchange *exchange, const char *subprotocol, size_t message_limit,
                     struct websocket **ret, struct error *err);
/* Sends what is queued and a close frame, and frees the socket. */
void websocket_close(struct websocket *socket, enum websocket_status status);

/* Returns 1 with the next message in place of the buffer's content, 0 if none is here yet, or a
 * negative errno once the client has closed, left or broken the protocol. Call it until 0 before
 * polling. */
int websocket_receive(struct websocket *socket, struct buffer *message);

void websocket_queue_text(struct websocket *socket, struct bytes text);
void websocket_queue_binary(struct websocket *socket, struct bytes data);
void websocket_queue_ping(struct websocket *socket);
/* Sends as much of the queue as the client takes now. */
must_check int websocket_flush(struct websocket *socket);
/* Bytes queued and not yet sent. */
size_t websocket_backlog(const struct websocket *socket);

/* What to poll for. A client that has left always shows as POLLRDHUP. */
struct pollfd websocket_watch(const struct websocket *socket, bool wants_messages);
