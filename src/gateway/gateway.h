/* What the gateway's threads share: the policy, the table of names and the line to the keeper. */
#pragma once

#include "gateway/meter.h"
#include "gateway/view.h"
#include "lib/policy/name_table.h"

struct gateway {
    int control;
    pthread_mutex_t lock;
    struct throttle throttle;
    struct view *view;
    struct names *names;
    _Atomic int connections;
};

/* The policy, after taking in what the keeper has sent; it exits if the keeper is gone. Each
 * decision starts here, which is why the keeper need not wait for a policy to be acknowledged. */
struct view *gateway_view(struct gateway *gateway);

/* Appends the reply to a DNS message, if it deserves one. */
void gateway_answer(struct gateway *gateway, struct bytes message, struct buffer *reply);
/* What the address (in host byte order) that the guest dialled stands for. */
struct destination gateway_destination(struct gateway *gateway, uint32_t address, int port);

/* These three take the message. The first waits for the keeper's answer, and returns the ticket. */
int gateway_ask(struct gateway *gateway, json_t *message, json_t **ret, int *ret_fd,
                struct error *err);
void gateway_report(struct gateway *gateway, json_t *entry);
/* For a request that is about to be sent on. If that uses a secret, it waits until the keeper has
 * stored the entry. */
int gateway_announce(struct gateway *gateway, json_t *entry, struct error *err);
/* An entry for the log, with what the verdict says. */
json_t *entry_of_verdict(const char *kind, const struct verdict *verdict);
