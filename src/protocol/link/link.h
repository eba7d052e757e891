/* The link between a keeper and its guest agent: many streams of messages over one byte pipe.
 * Both ends run this code. All of it is thread-safe.
 *
 * The host opens every stream, with an operation and a request. Each direction of a stream has
 * its own credit, so a stalled stream stalls no other. Within an epoch the pipe may be replaced,
 * and both ends resume by offset. A new epoch ends every stream. */
#pragma once

#include "lib/base/bytes.h"
#include "lib/base/error.h"

#define LINK_VERSION 1
/* Requests and messages larger than one frame are split and joined by the link. */
#define LINK_MESSAGE_LIMIT MIB
/* Bulk data sent in messages of this size needs no joining. */
#define LINK_CHUNK (64 * KIB)
/* More are refused with the reason too_many. */
#define LINK_STREAM_LIMIT 2048

/* Numbers are never reused, because a suspended guest keeps its old agent for ever. */
enum link_operation {
    LINK_PING = 1,
    LINK_PREPARE = 2,
    LINK_SYNC = 3,
    LINK_USAGE = 4,
    LINK_TRUST = 5,
    /* The other operations are in the headers beside this one: 32 to 63 in process_ops.h, 64 to 95
     * in file_ops.h, 96 to 127 in diff_ops.h, 128 to 159 in port_ops.h, 160 to 175 in build_ops.h
     * and 176 to 191 in workspace_ops.h. */
};

enum message_type {
    MESSAGE_FIELDS = 1,
    MESSAGE_DATA = 2,
    MESSAGE_END = 3, /* half-close: this direction is whole */
};

struct link;
struct stream;

/* The host's end. */

struct link *link_new_host(void);
/* Takes over the pipe and exchanges hellos. The first success opens a new epoch, whatever the guest
 * held before. Later calls resume that epoch on a new pipe. */
int link_connect(struct link *link, int fd, int timeout_ms, struct error *err);
/* Drops the pipe. Streams wait for the next link_connect. */
void link_disconnect(struct link *link);
/* Ends every stream, now and later, with this error. What has arrived can still be received. */
void link_fail(struct link *link, const struct error *why);
/* Readable once the pipe was lost or the guest broke the protocol; link_trouble then gives
 * ECONNRESET or EPROTO, and 0 if all is well. link_connect and link_disconnect clear ECONNRESET. */
int link_trouble_fd(struct link *link);
int link_trouble(struct link *link, struct error *err);
/* Every stream must have been closed. */
void link_free(struct link *link);

int link_open(struct link *link, uint16_t operation, struct bytes request, struct stream **ret,
              struct error *err);
/* The same, but with a limit on the wait for a guest that reads nothing. */
int link_open_within(struct link *link, uint16_t operation, struct bytes request, int timeout_ms,
                     struct stream **ret, struct error *err);
/* Opens a stream, takes one MESSAGE_FIELDS into reply (which may be NULL) and closes it. */
int link_call(struct link *link, uint16_t operation, struct bytes request, struct buffer *reply,
              int timeout_ms, struct error *err);

/* The guest's end: each stream runs its handler on a thread, and is closed when that returns. An
 * error that it returns reaches the host's stream_receive. Tables end with a NULL run. */
struct link_handler {
    uint16_t operation;
    int (*run)(struct stream *stream, struct bytes request, struct error *err);
};

/* The list of tables ends with NULL, and must outlive the link. */
struct link *link_new_guest(const struct link_handler *const tables[]);
/* Replaces the pipe. Do not call it while link_serve runs. */
void link_attach(struct link *link, int fd);
/* Serves the pipe until it reports an end (-ECONNRESET), a write fails, or rival_fd, which may be
 * -1, is readable (-ECANCELED). A later call goes on from the same byte. */
int link_serve(struct link *link, int rival_fd);
/* Sends a handler's last message, as MESSAGE_FIELDS. It goes out in one write with the stream's
 * close. */
int stream_reply(struct stream *stream, struct bytes fields, struct error *err);

/* Both ends. One thread may send while another receives. */

/* Waits for credit, then sends all of the message; after ETIMEDOUT none of it was sent. Fails once
 * the peer has closed the stream. */
int stream_send(struct stream *stream, enum message_type type, struct bytes payload, int timeout_ms,
                struct error *err);
/* Replaces the payload's content and returns the message's type. After the last message it gives
 * the peer's error, or ECONNRESET. ETIMEDOUT leaves the stream usable. */
int stream_receive(struct stream *stream, struct buffer *payload, int timeout_ms,
                   struct error *err);
/* Makes calls on the stream, now and later, fail with ECANCELED. */
void stream_cancel(struct stream *stream);
/* What was sent still arrives. Takes NULL. */
void stream_close(struct stream *stream);

#define auto_stream __attribute__((cleanup(stream_close_at_exit)))

static inline void stream_close_at_exit(struct stream **stream)
{
    stream_close(*stream);
}
