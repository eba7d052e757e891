/* The node listener takes the servers' TLS connections, and relays each to the node's socket. */
#pragma once

#include <openssl/types.h>

/* context is for ROLE_NODE. socket_dir holds node.sock. */
_Noreturn void node_listener_run(int listener, int socket_dir, SSL_CTX *context);
