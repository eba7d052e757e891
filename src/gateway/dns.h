/* DNS queries and their replies. No I/O. */
#pragma once

#include "lib/policy/hosts.h"

#define DNS_TYPE_A 1
#define DNS_TYPE_AAAA 28

enum dns_code {
    DNS_OK = 0,
    DNS_MALFORMED = 1,
    DNS_FAILED = 2,
    DNS_NO_SUCH_NAME = 3,
    DNS_NOT_IMPLEMENTED = 4,
};

struct dns_query {
    uint16_t id;
    uint16_t flags;
    uint16_t type;
    struct bytes question; /* borrowed, to be echoed; empty if it did not parse */
    char name[NAME_SIZE];
};

/* DNS_OK for a query about a host name, the code to reply with for any other, or -EBADMSG for a
 * message that gets no reply. */
int dns_parse_query(struct bytes message, struct dns_query *ret);
/* Appends the reply. It has an A record unless address (in host byte order) is 0. */
void dns_write_reply(const struct dns_query *query, enum dns_code code, uint32_t address,
                     struct buffer *reply);
