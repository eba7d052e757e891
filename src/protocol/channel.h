/* Calls between berth's host processes: one connection for each call.
 *
 * A frame is a type byte, a 32-bit length and a payload. The caller sends one JSON request. The
 * callee answers {"result": {...}} or {"error": {code, reason, text}}. Streaming calls go on from
 * there; docs/protocols.md says how. Nothing is read ahead, so a connection can be handed to
 * another process after its request. One thread may send while another receives. */
#pragma once

#include "protocol/codec/json.h"

#define CHANNEL_VERSION 1
#define CHANNEL_FRAME_LIMIT (16 * MIB)

enum frame_type {
    FRAME_JSON = 'J',
    FRAME_DATA = 'D',
    FRAME_END = 'E', /* the data is whole: a stream that closes without it was cut */
};

int channel_send(int fd, enum frame_type type, struct bytes payload, int timeout_ms,
                 struct error *err);
int channel_send_json(int fd, const json_t *message, int timeout_ms, struct error *err);

/* Replaces the payload's content and returns the frame's type. A lost peer is ECONNRESET with the
 * reason "disconnected". After a timeout the connection is of no more use. */
int channel_receive(int fd, struct buffer *payload, int timeout_ms, struct error *err);
int channel_receive_json(int fd, json_t **ret, int timeout_ms, struct error *err);

/* The caller's side. Adds "call" and "version" to arguments, which may be NULL; so may ret. */
int channel_request(int fd, const char *call, json_t *arguments, struct error *err);
int channel_await(int fd, json_t **ret, int timeout_ms, struct error *err);
int channel_call(int fd, const char *call, json_t *arguments, json_t **ret, int timeout_ms,
                 struct error *err);
/* Opens a reply that arrived in the middle of a stream. */
int channel_unwrap(const json_t *reply, json_t **ret, struct error *err);

/* Sends data or its end. If the callee has refused meanwhile, that is the error. */
int channel_upload(int fd, enum frame_type type, struct bytes payload, int timeout_ms,
                   struct error *err);
/* 1 with the next piece of data, 0 at its end, or the error that came in its place. */
int channel_download(int fd, struct buffer *piece, int timeout_ms, struct error *err);

/* The callee's side. A NULL result is an empty one. */
int channel_take_request(int fd, json_t **ret, struct error *err);
int channel_reply(int fd, json_t *result, struct error *err);
void channel_fail(int fd, const struct error *failure);

/* Takes each connection's request and serves it on a thread of its own. Once in a process. */
_Noreturn void channel_serve_forever(int listener, void (*serve)(int fd, json_t *request));

/* One call in progress. A handler sets result, or replies by itself and goes on streaming. */
struct call {
    int fd;
    json_t *request;
    json_t *result;
    bool replied;
};

struct call_handler {
    const char *name;
    int (*run)(void *context, struct call *call, struct error *err);
};

/* Tables end with a NULL name. NULL if the request's call is not in this one. */
const struct call_handler *call_find(const struct call_handler *table, const json_t *request);
/* Sends call->result now, ahead of a stream. */
int call_reply(struct call *call, struct error *err);
/* Runs the handler and sends its result, or its error, even in mid-stream. A NULL handler is
 * refused as an unknown call. */
int call_serve(const struct call_handler *handler, void *context, int fd, json_t *request);
