/* Connections through the operator's HTTP proxy, {host, port, authorization?}. */
#pragma once

#include "protocol/codec/json.h"

/* A socket that the proxy has joined to host and port. Gives up when cancel becomes readable. */
int proxy_connect(const json_t *proxy, const char *host, int port, int cancel, struct error *err);
