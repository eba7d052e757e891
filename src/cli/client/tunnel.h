/* One TCP connection to a sandbox's port, by way of the server. */
#pragma once

#include "cli/client/client.h"

int port_session_open(struct client *client, const char *sandbox, int port, const char *protocol,
                      json_t **ret, struct error *err);

/* Carries the non-blocking socket's bytes both ways until they end. attach is that of a session
 * for TCP. Several threads may call this with one client. */
int tunnel_carry(const struct client *client, const json_t *attach, int socket, struct error *err);
