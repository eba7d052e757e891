/* Carries one TCP connection to a sandbox's port, by way of the server. */
#pragma once

#include "cli/client/client.h"
#include "protocol/api/ports.h"

/* protocol is "tcp" or "http". */
int port_session_open(struct client *client, const char *sandbox, int port, const char *protocol,
                      struct arena *arena, struct session_view *ret, struct error *err);

/* Carries the non-blocking socket's bytes both ways until they end. attach comes from a session
 * for TCP. Several threads may call this with one client. */
int tunnel_carry(const struct client *client, const struct attach_view *attach, int socket,
                 struct error *err);
