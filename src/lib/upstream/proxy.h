/* Connections through the operator's HTTP proxy. */
#pragma once

#include "protocol/policy/sandbox_policy.h"

/* A socket that the proxy has joined to host and port. Gives up when cancel becomes readable. */
int proxy_connect(const struct upstream_proxy *proxy, const char *host, int port, int cancel,
                  struct error *err);
