/* port.connect: the caller's connection becomes one to a server in the guest. */
#pragma once

#include "protocol/call.h"

/* The context is the link. */
extern const struct call_handler port_calls[];
