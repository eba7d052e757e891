/* The link's operation that reaches a TCP port in the guest, with no need of its network. */
#pragma once

#include "protocol/link/link.h"

enum port_operation {
    /* Answers empty fields once connected. Then each end sends data, and an end for a half-close.
     */
    LINK_PORT_CONNECT = 128,
};

enum port_tag {
    PORT_NUMBER = 1,
};

/* Carries bytes both ways until the stream or the non-blocking socket is finished. Once the socket
 * has hung up, what it left waits patience_ms for credit. */
void stream_relay(struct stream *stream, int socket, int patience_ms);
