/* Accepts connections and gives each a thread, up to a cap. */
#pragma once

#include "lib/http/exchange.h"
#include "lib/http/tls.h"

struct http_service {
    void *context;
    /* Must reply. */
    void (*handle)(void *context, struct http_exchange *exchange);
    /* Writes the reply to a request that was not understood, or that found no room. The exchange's
     * head and target may be empty. */
    void (*refuse)(void *context, struct http_exchange *exchange, int status, const char *why);
    /* At the cap, the connection that has waited longest for a request makes room. */
    size_t connection_limit;
    /* The time allowed for a whole head, counted from the end of the last reply. */
    int head_timeout_ms;
    /* If this is not NULL, only a client on loopback may connect without TLS. */
    SSL_CTX *tls;
};

/* Serves one connection to its end, on any transport. */
void http_serve_transport(const struct http_service *service, struct transport transport);

/* Serves until stop_fd is readable. Exchanges under way then get grace_ms to end, and as long
 * again once their connections are cut. EBUSY means that some handler is still running. */
int http_serve(const struct http_service *service, int listener, int stop_fd, int grace_ms,
               struct error *err);
