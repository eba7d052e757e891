/* port.connect. After its reply the connection carries the port's bytes, with no framing. */
#pragma once

#include "protocol/guest_calls/target.h"

struct port_connect_request {
    int port;
};

MESSAGE(port_connect_request);

CALL_TYPES(PORT_CONNECT, port_connect, port_connect_request, empty);
