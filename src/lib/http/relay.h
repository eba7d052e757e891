/* Bytes both ways between two transports, each direction ending on its own. */
#pragma once

#include "lib/http/transport.h"

struct relay_end {
    struct transport *transport;
    struct bytes unread; /* that came from it already */
};

/* Returns when both directions have ended, or either end is gone. */
void transport_relay(struct relay_end one, struct relay_end other);
