/* Numeric network addresses as the operator writes them. */
#pragma once

#include <netinet/in.h>

#include "base/memory.h"

union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* IPV4:PORT, [IPV6]:PORT or localhost:PORT. */
must_check bool address_parse_listen(const char *text, union socket_address *ret);

/* 32 for an IPv4 address, 128 for an IPv6 address, else 0. */
int address_bits(const char *text);

int address_port(const union socket_address *address);
void address_set_port(union socket_address *address, int port);

/* Where a client on this host reaches a server that listens there. The caller frees it. */
char *address_to_url(const union socket_address *address);
