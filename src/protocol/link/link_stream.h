/* The link's streams and their credit. These functions need link->lock. */
#pragma once

#include "protocol/link/link_state.h"

struct stream *streams_find(struct link *link, uint64_t id);
struct stream *stream_new(struct link *link, uint64_t id);
/* Waits for credit and room, then queues the frame. */
int stream_queue(struct stream *stream, struct link_frame frame, int timeout_ms, struct error *err);
/* Tells the peer, with the failure if there is one, and frees the stream. */
void stream_release(struct stream *stream, const struct error *failure);
/* A joined frame that concerns an open or closed stream. 0 or -EPROTO. */
int streams_take_frame(struct link *link, const struct link_frame *frame);
void streams_wake(struct link *link);
enum unread_messages {
    UNREAD_KEPT,
    UNREAD_DROPPED,
};
void streams_end(struct link *link, const struct error *why, enum unread_messages unread);
