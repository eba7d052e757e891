/* A WebSocket that carries JSON frames and never blocks once open. Debian 12's libcurl has none,
 * so it makes the connection and wslay does the framing. */
#pragma once

#include <poll.h>

#include "cli/client/client.h"

struct websocket_client;

/* Fails as client_call does. last_event_id is negative for none. */
int websocket_client_open(struct client *client, const char *path, const char *token,
                          int64_t last_event_id, struct websocket_client **ret, struct error *err);
/* Takes NULL. */
void websocket_client_close(struct websocket_client *socket);

/* Queues the frame, and releases it. */
void websocket_client_send(struct websocket_client *socket, json_t *frame);
bool websocket_client_has_unsent(const struct websocket_client *socket);

/* Sends what it can, and appends a bounded number of frames to an array. They count even if it
 * then fails, with ECONNRESET. */
int websocket_client_exchange(struct websocket_client *socket, json_t *frames, struct error *err);
/* What to wait for before the next exchange. False if there is no need to wait. */
bool websocket_client_watch(const struct websocket_client *socket, struct pollfd *ret);
