/* Sockets in the host's network. Nothing here knows of policy. */
#pragma once

#include "lib/base/error.h"
#include "lib/policy/address.h"

#define UPSTREAM_ADDRESS_LIMIT 16
#define UPSTREAM_TIMEOUT_MS 15000

struct addresses {
    struct address list[UPSTREAM_ADDRESS_LIMIT];
    size_t count;
};

struct traffic {
    int64_t sent;
    int64_t received;
};

/* Asks the host's resolver for exactly this name, with no search domains. */
int upstream_resolve(const char *name, struct addresses *ret, struct error *err);
/* Whether the host would deliver to itself. True if that cannot be told. */
bool upstream_is_own(const struct address *address);

/* A socket to the first address that answers, whose index goes in ret_index. Gives up when cancel
 * becomes readable. */
int upstream_connect(const struct addresses *addresses, int port, int cancel, size_t *ret_index,
                     struct error *err);
struct traffic upstream_traffic(int socket);
/* Both end the connection for every process that holds the socket. */
void upstream_finish(int socket);
void upstream_reset(int socket);
