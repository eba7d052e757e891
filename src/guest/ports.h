/* Connections from the host to servers in the guest. */
#pragma once

#include "protocol/link/link.h"

extern const struct link_handler port_handlers[];
