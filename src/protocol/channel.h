/* The frames that berth's host processes exchange; call.h makes calls out of them.
 *
 * A frame is a type byte, a 32-bit length and a payload. Nothing is read ahead, so a connection can
 * be handed to another process after any frame. One thread may send while another receives. */
#pragma once

#include "protocol/codec/codec.h"
#include "protocol/reasons.h"

#define CHANNEL_VERSION 1
#define CHANNEL_FRAME_LIMIT (16 * MIB)
/* How long a request or a reply may take to cross, once it is due. */
#define CHANNEL_EXCHANGE_TIMEOUT_MS 30000

enum frame_type {
    FRAME_JSON = 'J',
    FRAME_DATA = 'D',
    FRAME_END = 'E', /* the data is whole: a stream that closes without it was cut */
};

int channel_send(int fd, enum frame_type type, struct bytes payload, int timeout_ms,
                 struct error *err);
/* Replaces the payload's content and returns the frame's type. A lost peer is ECONNRESET with
 * REASON_DISCONNECTED. After a timeout the connection is of no more use. */
int channel_receive(int fd, struct buffer *payload, int timeout_ms, struct error *err);
/* The same for a frame that must be JSON. */
int channel_receive_text(int fd, struct buffer *text, int timeout_ms, struct error *err);

/* A bare message in a stream. If the peer sent its error in that place, that is the error, and a
 * message that does not decode is EPROTO. */
int channel_send_message(int fd, struct message message, int timeout_ms, struct error *err);
int channel_receive_message(int fd, struct arena *arena, struct message ret, int timeout_ms,
                            struct error *err);
int channel_decode_message(struct bytes text, struct arena *arena, struct message ret,
                           struct error *err);

/* A reply: a result or an error. NO_MESSAGE sends an empty result, or ignores the one that comes.
 */
int channel_send_reply(int fd, struct message result, struct error *err);
void channel_fail(int fd, const struct error *cause);
int channel_await_reply(int fd, struct arena *arena, struct message ret, int timeout_ms,
                        struct error *err);
int channel_decode_reply(struct bytes text, struct arena *arena, struct message ret,
                         struct error *err);

/* Sends data or its end. If the callee has refused meanwhile, that is the error. */
int channel_upload(int fd, enum frame_type type, struct bytes payload, int timeout_ms,
                   struct error *err);
/* 1 with the next piece of data, 0 at its end, or the error that came in its place. */
int channel_download(int fd, struct buffer *piece, int timeout_ms, struct error *err);
