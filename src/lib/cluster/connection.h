/* One TLS connection between a server and a node's listener, for one call.
 *
 * After the handshake it may wait as a spare. To begin the call, the server sends a byte, and the
 * listener sends it back once it has reached the node. From then on it stands for a Unix socket:
 * close_notify is a half-close, and the end of the TCP stream is a hang-up. */
#pragma once

#include <openssl/types.h>

#include "lib/base/error.h"
#include "lib/base/io.h"

struct node_connection {
    int fd;
    SSL *session;
};

#define NODE_CONNECTION_CLOSED ((struct node_connection){.fd = -1})
#define auto_node_connection __attribute__((cleanup(node_connection_close)))

void node_connection_close(struct node_connection *connection);

/* Runs the handshake on the non-blocking TCP socket in connection->fd, as client or server
 * according to the context. */
int node_connection_handshake(struct node_connection *connection, SSL_CTX *context,
                              int64_t deadline, struct error *err);
int node_connection_send_greeting(struct node_connection *connection, int64_t deadline,
                                  struct error *err);
int node_connection_await_greeting(struct node_connection *connection, int64_t deadline,
                                   struct error *err);

/* Carries bytes between the connection and a Unix socket until one of them is done. */
void node_connection_relay(struct node_connection *connection, int local);
