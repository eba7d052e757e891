/* What the gateway's threads share: the policy, the table of names and the line to the keeper. */
#pragma once

#include "base/thread.h"
#include "gateway/names.h"
#include "policy/rules.h"

struct gateway {
    int control;
    pthread_mutex_t lock;
    struct rules rules;
    struct names *names;
    _Atomic int connections;
};

/* Where the guest meant to connect. */
struct destination {
    char host[NAME_SIZE]; /* a name, or a literal address */
    bool is_name;
    int port;
};

/* Takes in what the keeper has sent, and exits if it is gone. Each decision below does so first,
 * which is why the keeper need not wait for a policy to be acknowledged. */
void gateway_catch_up(struct gateway *gateway);

/* Appends the reply to a DNS message, if it deserves one. */
void gateway_answer(struct gateway *gateway, struct bytes message, struct buffer *reply);
/* Fills ret for the address (in host byte order) that the guest dialled, then applies the policy.
 */
int gateway_admit(struct gateway *gateway, uint32_t address, int port, struct destination *ret,
                  struct error *err);
/* Judges a host that the guest names, by SNI or Host, on a connection to destination. */
int gateway_check_claim(struct gateway *gateway, const struct destination *destination,
                        struct bytes host, struct error *err);
/* Tells the keeper, for its log and counters. */
void gateway_report_refusal(struct gateway *gateway, const char *host, int port, const char *why);
