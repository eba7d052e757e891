/* Masks within the messages of gRPC, or the frames that a WebSocket server sends. Each goes on as
 * soon as it is whole, since its reader may be waiting to answer it. No I/O. */
#pragma once

#include "gateway/mask.h"
#include "lib/base/error.h"

/* A control frame may come in mid-message, so all of it is treated as a header. */
#define FRAME_HEADER_LIMIT 127

/* Starts as {is_websocket}. */
struct framing {
    bool is_websocket;
    uint8_t header[FRAME_HEADER_LIMIT];
    size_t header_length;
    uint64_t left; /* of the payload that is passing */
    bool is_last;  /* that payload ends a message */
    /* Headers that wait behind held bytes: for each, the payload offset that it precedes, its
     * length and its bytes. */
    struct buffer waiting;
    uint64_t taken;
    uint64_t given;
};

int framing_feed(struct framing *framing, struct masker *masker, struct bytes input,
                 struct buffer *out, struct error *err);
void framing_free(struct framing *framing);
