#include "protocol/guest_calls/port.h"

#include "protocol/codec/schema.h"

SCHEMA(port_connect_request, FIELDS(FIELD(port, REQUIRED, .least = 1, .most = UINT16_MAX)));
