/* Connect, the RPC protocol of envd, with JSON: its streams and its errors. */
#pragma once

#include "protocol/e2b/errors.h"
#include "server/api/e2b/handler.h"

/* Parses the one frame of a streaming call's request into the request's body. */
int connect_read_request(struct api_request *request, size_t limit, struct error *err);

/* Sends a message of a streamed reply. The dialect reports a failure before the first. */
int connect_send(struct api_request *request, struct message message, struct error *err);
/* Ends the stream, with the failure unless that is NULL. If the failure is that the sandbox is
 * gone, the connection is cut instead, because that is how the SDKs learn of it. */
int connect_end(struct api_request *request, const struct error *failure, struct error *err);
/* Waits for the descriptor, and meanwhile sends the keepalive now and then. Returns 0 if the client
 * has left or the server is stopping, and otherwise 1. */
int connect_await(struct api_request *request, int fd, struct message keepalive, struct error *err);

/* Replies to a call that is no stream. */
void connect_report(struct api_request *request, const struct error *failure);
/* Whether the failure means that the sandbox is gone or does not run. */
bool connect_is_about_sandbox(const struct error *failure);
