/* A WebSocket that carries JSON frames and never blocks once open. Debian 12's libcurl has none,
 * so it makes the connection and wslay does the framing. */
#pragma once

#include <poll.h>

#include "cli/client.h"

struct websocket;

/* Fails as client_call does. last_event_id is negative for none. */
int websocket_open(struct client *client, const char *path, const char *token,
                   int64_t last_event_id, struct websocket **ret, struct error *err);
/* Takes NULL. */
void websocket_close(struct websocket *socket);

/* Queues the frame, and releases it. */
void websocket_send(struct websocket *socket, json_t *frame);
bool websocket_has_unsent(const struct websocket *socket);

/* Sends what it can, and appends a bounded number of frames to an array. They count even if it
 * then fails, with ECONNRESET. */
int websocket_exchange(struct websocket *socket, json_t *frames, struct error *err);
/* What to wait for before the next exchange. False if there is no need to wait. */
bool websocket_watch(const struct websocket *socket, struct pollfd *ret);
