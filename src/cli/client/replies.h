/* Parsers of what a server sends. None does any I/O. */
#pragma once

#include "protocol/api/frames.h"

#define SERVER_FRAME_LIMIT (4 * MIB)

/* These two always fail, with the errno and the reason that client.h describes. */
int reply_to_error(int status, struct bytes body, struct error *err);
/* For an error that comes within a stream. Any of the pointers may be NULL. */
int stream_error(const char *code, const char *message, struct optional_flag retryable,
                 const struct error_details *details, struct error *err);

/* Looks at what has come of the answer to a request for an upgrade. Returns the length of its head
 * if the server accepts and gives accept_key, 0 if more is needed, or else the server's error. */
int handshake_parse(struct bytes answer, const char *accept_key, struct error *err);

/* A server-sent event. */
struct server_event {
    struct bytes data; /* borrowed from the input */
    int64_t id;        /* or -1 */
};

/* Takes the first whole event from the input and returns 1, or returns 0 if more is needed.
 * Comments are skipped. */
int event_take(struct bytes *in, struct server_event *ret, struct error *err);
int event_decode(struct server_event event, struct arena *arena, struct message ret,
                 struct error *err);
/* Decodes an event of a process's stream, and puts the event's id into the frame. */
int event_to_frame(struct server_event event, struct arena *arena, struct stream_frame *ret,
                   struct error *err);

typedef int event_handler(void *context, struct server_event event, struct error *err);

/* Adds a piece of a stream to unread, and hands on each event that is now whole. */
int events_feed(struct buffer *unread, struct bytes piece, event_handler *handle, void *context,
                struct error *err);
