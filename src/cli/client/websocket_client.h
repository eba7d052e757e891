/* A WebSocket for a process's frames, which never blocks once it is open. Debian 12's libcurl has
 * no WebSocket support, so libcurl only makes the connection and wslay does the framing. */
#pragma once

#include <poll.h>

#include "cli/client/client.h"
#include "protocol/api/frames.h"

struct websocket_client;

struct received_frames {
    LIST_MEMBERS(struct stream_frame);
};

/* Fails as client_call does. last_event_id is negative for none. */
int websocket_client_open(struct client *client, const char *path, const char *token,
                          int64_t last_event_id, struct websocket_client **ret, struct error *err);
/* socket may be NULL. */
void websocket_client_close(struct websocket_client *socket);

/* Only queues the frame. The next exchange sends it. */
void websocket_client_send(struct websocket_client *socket, const struct client_frame *frame);
bool websocket_client_has_unsent(const struct websocket_client *socket);

/* Sends what it can, and appends a bounded number of frames to the list. The caller must handle
 * them even if the call then fails with ECONNRESET. */
int websocket_client_exchange(struct websocket_client *socket, struct arena *arena,
                              struct received_frames *into, struct error *err);
/* Gives the poll() events to wait for before the next exchange. Returns false if there is no need
 * to wait. */
bool websocket_client_watch(const struct websocket_client *socket, struct pollfd *ret);
