/* One TLS connection between a server and a node's gate, for one call.
 *
 * After the handshake it may wait as a spare. To begin the call, the server sends a byte, and the
 * gate sends it back once it has reached the node. From then on it stands for a Unix socket:
 * close_notify is a half-close, and the end of the TCP stream is a hang-up. */
#pragma once

#include <openssl/types.h>

#include "lib/base/error.h"
#include "lib/base/io.h"

struct line {
    int fd;
    SSL *session;
};

#define LINE_CLOSED ((struct line){.fd = -1})
#define auto_line __attribute__((cleanup(line_close)))

void line_close(struct line *line);

/* On the non-blocking TCP socket in line->fd, as the side that the context is for. */
int line_shake_hands(struct line *line, SSL_CTX *context, int64_t deadline, struct error *err);
int line_send_greeting(struct line *line, int64_t deadline, struct error *err);
int line_await_greeting(struct line *line, int64_t deadline, struct error *err);

/* Carries bytes between the line and a Unix socket until one of them is done. */
void line_relay(struct line *line, int local);
