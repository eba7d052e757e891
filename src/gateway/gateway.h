/* What the gateway's threads share: the policy, the table of names and the socket to the keeper. */
#pragma once

#include "gateway/meter.h"
#include "gateway/view.h"
#include "lib/policy/name_table.h"
#include "protocol/gateway/packets.h"

struct gateway {
    int control;
    pthread_mutex_t lock;
    struct throttle throttle;
    struct view *view;
    struct names *names;
    _Atomic int connections;
};

/* Takes in any policy that the keeper has sent, and returns the current one. It exits if the keeper
 * is gone. Every decision starts with this, so the keeper need not wait for a policy to be
 * acknowledged. */
struct view *gateway_view(struct gateway *gateway);

/* Appends the reply to a DNS message, if it deserves one. */
void gateway_answer(struct gateway *gateway, struct bytes message, struct buffer *reply);
/* What the address (in host byte order) that the guest dialled stands for. */
struct destination gateway_destination(struct gateway *gateway, uint32_t address, int port);

/* Sends a request, waits for the keeper's answer, and returns the reply socket. */
int gateway_ask(struct gateway *gateway, const struct gateway_packet *request, struct arena *arena,
                struct gateway_packet *ret, int *ret_fd, struct error *err);
/* Sends an entry to the network log. request is the number that announced it, or 0. */
void gateway_report(struct gateway *gateway, const struct network_entry *entry, int64_t request);
/* Tells the keeper of a request that is about to go upstream. If it carries a secret, this waits
 * until the keeper has stored the entry. */
int gateway_announce(struct gateway *gateway, const struct network_entry *entry, int64_t request,
                     struct error *err);
/* The entry borrows the verdict's text. */
struct network_entry entry_of_verdict(const char *kind, const struct verdict *verdict);
