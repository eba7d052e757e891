/* Sends the frames of a process's stream over SSE or a WebSocket. These functions only queue them,
 * and the caller flushes. */
#pragma once

#include "lib/http/websocket.h"
#include "protocol/api/frames.h"
#include "server/api/process_feed.h"
#include "server/api/request.h"

#define HEARTBEAT_MS (15 * 1000)
/* How much output is gathered for one write, when that much is ready. */
#define FRAME_BATCH_SIZE (256 * KIB)

struct frame_sink {
    struct api_request *request;
    struct websocket *socket; /* NULL for SSE */
    struct buffer message;    /* the WebSocket frame in the making */
};

/* FEED_FROM_START without the header. */
int frames_last_event_id(const struct api_request *request, int64_t *ret, struct error *err);

void frames_add(struct frame_sink *sink, const struct stream_frame *frame);
/* Adds the frames attached and process_started. A negative stdin_offset is left out. */
void frames_add_greeting(struct frame_sink *sink, const char *session,
                         const struct process_feed *feed, int64_t stdin_offset);
/* Adds a batch of what the feed, which must be readable, has ready. 1 once it has ended, else 0. */
int frames_relay(struct frame_sink *sink, struct process_feed *feed, struct error *err);
void frames_add_error(struct frame_sink *sink, const struct error *failure);
void frames_add_closed(struct frame_sink *sink, const char *reason);

/* The error for a stream that the server's shutdown ends. */
int frames_refuse_shutdown(struct error *err);
