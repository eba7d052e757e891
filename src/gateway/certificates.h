/* The certificates that TLS needs. Each is fetched from the keeper once, and cached.
 * Thread-safe. */
#pragma once

#include <openssl/types.h>

#include "gateway/gateway.h"

/* Gives the connection a key and a certificate for the host. */
int certificates_present(struct gateway *gateway, const char *host, SSL *ssl, struct error *err);
/* Gives it the roots that an upstream is verified against. */
int certificates_trust_roots(struct gateway *gateway, SSL *ssl, struct error *err);
