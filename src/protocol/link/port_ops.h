/* The link's operation that reaches a TCP port in the guest, with no need of its network. */
#pragma once

#include "protocol/link/link.h"

enum port_operation {
    /* Answers empty fields once connected. Then both ends send data, and an end is a half-close. */
    LINK_PORT_CONNECT = 128,
};

enum port_tag {
    PORT_NUMBER = 1,
};

/* Carries bytes both ways until the stream or the non-blocking socket is finished. After the socket
 * has hung up, the data that it left waits for credit for up to patience_ms. */
void stream_relay(struct stream *stream, int socket, int patience_ms);
