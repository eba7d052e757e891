#pragma once

#include "gateway/gateway.h"

/* Serves one of the guest's TCP connections on a thread of its own, and closes it. */
void connection_start(struct gateway *gateway, int guest);
