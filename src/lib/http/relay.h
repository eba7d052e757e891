/* Carries bytes both ways between two transports. Each direction ends on its own. */
#pragma once

#include "lib/http/transport.h"

struct relay_end {
    struct transport *transport;
    struct bytes unread; /* what was already read from it, and is sent first */
};

/* Returns when both directions have ended, or either end is gone. */
void transport_relay(struct relay_end one, struct relay_end other);
