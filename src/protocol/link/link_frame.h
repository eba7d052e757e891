/* The bytes of the link, with no I/O. docs/link.md explains them. */
#pragma once

#include "protocol/link/link.h"

#define LINK_HEADER_SIZE 24
#define LINK_TRAILER_SIZE 8
#define LINK_FRAME_LIMIT (LINK_HEADER_SIZE + LINK_CHUNK + LINK_TRAILER_SIZE)
#define LINK_HELLO_SIZE 48

enum link_frame_kind {
    KIND_OPEN = 1,    /* detail is the operation, and the payload its request */
    KIND_MESSAGE = 2, /* detail is the message's type */
    KIND_CREDIT = 3,  /* the payload is a 32-bit amount */
    KIND_CLOSE = 4,   /* the payload is empty, or an error */
    KIND_ACK = 5,
};

struct link_frame {
    enum link_frame_kind kind;
    bool more; /* the next frame continues this payload */
    uint16_t detail;
    uint64_t stream;
    uint64_t ack; /* how many bytes of frames the sender had received */
    struct bytes payload;
};

/* A frame's position among all that one end sends. Its trailer is derived from this. */
struct link_place {
    uint64_t epoch;
    uint64_t offset;
};

void link_frame_append(struct buffer *out, const struct link_frame *frame, struct link_place place);
/* 1 with a frame, 0 if more bytes are needed, or -EPROTO. A bad header consumes nothing. A bad
 * trailer consumes the frame, so that its payload is never searched for a hello. */
int link_frame_take(struct bytes *in, struct link_place place, struct link_frame *ret);

enum hello_sender {
    HELLO_FROM_HOST = '?',
    HELLO_FROM_GUEST = '!',
};

struct hello {
    uint32_t version;
    bool resumed; /* from the guest: it already held this epoch */
    uint64_t epoch;
    uint64_t nonce; /* new for each pipe; the guest echoes it */
    uint64_t received;
};

void hello_append(struct buffer *out, enum hello_sender sender, const struct hello *hello);
/* Searches for a hello, and consumes the input up to its end. If there is none, it leaves only the
 * bytes that could be the start of one. */
bool hello_find(struct bytes *in, enum hello_sender sender, struct hello *ret);

void link_error_append(struct buffer *out, const struct error *failure);
/* Whatever the payload holds, the result is safe to act on and to show. */
void link_error_parse(struct bytes payload, struct error *ret);
