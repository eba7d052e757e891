/* Opens TLS: a server towards the guest, with a certificate from the keeper, and a client that
 * verifies the upstream. The guest is offered the version of HTTP that the upstream chose. */
#pragma once

#include "gateway/gateway.h"
#include "lib/http/transport.h"

struct opened_tls {
    struct transport guest;
    struct transport upstream; /* its fd is -1 if there is none, or if that handshake failed */
    struct error upstream_failure;
    bool is_http2;
};

/* upstream is a socket, or -1 to talk only to the guest. The sockets stay the caller's. An error
 * means that the guest's handshake failed. ret starts as {0}, and must be closed after a failure
 * too. */
int tls_open(struct gateway *gateway, const struct destination *to, int guest, int upstream,
             struct opened_tls *ret, struct error *err);
void tls_close(struct opened_tls *opened);
