/* Makes connections for a gateway, trusting nothing that it says. Each has a thread, which checks,
 * resolves and dials, and then keeps the socket so that it can be counted and cut. Thread-safe. */
#pragma once

#include "base/json.h"

struct dialler;

/* Closed until it has a policy. */
struct dialler *dialler_new(void);
/* Cuts what the new policy forbids before it returns. A bad one leaves the old in force. */
int dialler_set_policy(struct dialler *dialler, const json_t *rules, const json_t *settings,
                       struct error *err);
/* Takes the ticket (gateway/protocol.h). */
void dialler_dial(struct dialler *dialler, const char *host, int port, int ticket);
/* Counts and logs a refusal of the gateway's own. Port 0 is a lookup. */
void dialler_note_refusal(struct dialler *dialler, const char *host, int port, const char *why);
json_t *dialler_counters(struct dialler *dialler);
/* Cuts every connection. A thread that waits for the resolver is left to end by itself. */
void dialler_free(struct dialler *dialler);
