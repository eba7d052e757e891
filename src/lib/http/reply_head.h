/* Reads the head of an HTTP/1 reply, for a client that sends one request over its own socket: a
 * proxy's CONNECT, a WebSocket's handshake, or a call of Firecracker's API. It does no I/O and
 * needs no library, so a program may link reply_head_dep without the rest of this folder. */
#pragma once

#include "lib/base/bytes.h"

struct reply_head {
    int status;             /* from 100 to 999 */
    int64_t content_length; /* 0 if the reply names none */
    struct bytes text;      /* the whole head with its blank line, borrowed from the input */
};

/* Takes a whole head from the input and returns 1. Returns 0 if more is needed, or -EPROTO if the
 * status line or the Content-Length is malformed. The caller bounds how much it collects. */
must_check int reply_head_take(struct bytes *in, struct reply_head *ret);

/* Finds the first field of this name, in either case, and gives its value without blanks around. */
bool reply_head_field(const struct reply_head *head, const char *name, struct bytes *ret);
