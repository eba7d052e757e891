/* The server's side of TLS, as a transport. */
#pragma once

#include <openssl/types.h>

#include "lib/base/error.h"
#include "lib/http/transport.h"

/* Makes a context from PEM text: the chain, with the server's own certificate first, and its key.
 */
int tls_context_new(struct bytes chain, struct bytes key, SSL_CTX **ret, struct error *err);
/* Its two parts. */
bool tls_use_chain(SSL_CTX *context, struct bytes pem);
bool tls_use_key(SSL_CTX *context, struct bytes pem);

/* Whether the client's first byte starts a handshake, and not a request. */
bool tls_is_offered(int fd, int64_t deadline);
/* Runs the handshake on a borrowed socket. False if that fails. */
must_check bool tls_accept(SSL_CTX *context, int fd, int64_t deadline, struct transport *ret);
void tls_free(struct transport *transport);
