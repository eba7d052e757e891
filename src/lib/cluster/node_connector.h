/* Connects control to nodes over mutual TLS, and gives each caller a plain socket. Any thread may
 * call these. */
#pragma once

#include "lib/base/bytes.h"
#include "lib/base/error.h"

struct node_connector;

/* From PEM: the cluster's CA, and the server's chain and key. */
int node_connector_new(struct bytes ca, struct bytes chain, struct bytes key,
                       struct node_connector **ret, struct error *err);
/* address is IPV4:PORT or [IPV6]:PORT. Returns a socket for one call, which protocol/channel.h
 * takes as it does a Unix socket. Within 3 s it fails with EHOSTUNREACH and
 * REASON_NODE_UNREACHABLE; the node has then seen no call. */
int node_connector_connect(struct node_connector *connector, const char *address,
                           struct error *err);
/* Begins or ends keeping connections to that node ready, so that a call to it needs no handshake.
 */
void node_connector_keep_spares(struct node_connector *connector, const char *address, bool keeps);
/* The connector may be NULL. Sockets that were handed out stay open. */
void node_connector_free(struct node_connector *connector);
