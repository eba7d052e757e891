/* The address on which the server listens. */
#pragma once

#include <netinet/in.h>

#include "lib/base/memory.h"

union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* IPV4:PORT, [IPV6]:PORT or localhost:PORT. */
must_check bool listen_parse(const char *text, union socket_address *ret);

int listen_port(const union socket_address *address);
void listen_set_port(union socket_address *address, int port);

/* Where a client on this host reaches a server that listens there. The caller frees it. */
char *listen_url(const union socket_address *address);
