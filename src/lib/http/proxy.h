/* Passes one exchange on to a server that is not trusted, with both bodies flowing at once. Heads
 * are written afresh, and the server's connection serves this exchange alone. */
#pragma once

#include "lib/http/exchange.h"

struct proxy_plan {
    const char *target;
    /* The fields to send, as lines, less those of framing and of an upgrade. */
    struct bytes fields;
    /* Adds to the exchange the fields of the server's reply that the client may have. */
    void (*pass_fields)(void *context, struct http_exchange *exchange,
                        const struct http_head *reply);
    void *context;
};

/* Whether a field belongs to one hop or to framing, and so is never passed on. */
bool proxy_is_hop_field(const struct http_head *head, const char *name);

/* A fault of the server is reported with REASON_BAD_GATEWAY. */
int proxy_exchange(struct http_exchange *exchange, int server, const struct proxy_plan *plan,
                   struct error *err);
