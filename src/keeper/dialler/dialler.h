/* Makes connections for a gateway, trusting nothing that it says. Each has a thread, which checks,
 * resolves and dials, and then keeps the socket so that it can be counted and cut. Thread-safe. */
#pragma once

#include "lib/policy/access.h"
#include "protocol/keeper/stats.h"

struct dialler;

/* Closed until it has a policy. */
struct dialler *dialler_new(void);
/* Takes the access, and cuts what it forbids or must read before it returns. */
void dialler_set_policy(struct dialler *dialler, struct access access,
                        const struct operator_settings *settings);
/* Takes the reply socket (protocol/gateway/packets.h). */
void dialler_dial(struct dialler *dialler, const char *host, int port, enum reading reading,
                  int reply_socket);
/* All but denied_connections and gateway_up. */
struct network_counters dialler_counters(struct dialler *dialler);
/* Cuts every connection. A thread that waits for the resolver is left to end by itself. */
void dialler_free(struct dialler *dialler);
