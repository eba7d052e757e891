/* E2B's network settings. */
#pragma once

#include "protocol/policy/network_policy.h"

/* The headers that the transforms of one host set, in their order. A name may come more than once,
 * and a value that is no string is NULL. */
struct e2b_host_rule {
    const char *host;
    struct text_map headers;
};

/* An item of a list that is no string is "". */
struct e2b_egress {
    bool has_internet;
    struct {
        LIST_MEMBERS(struct e2b_host_rule);
    } rules;
    struct text_list allowed, denied;
};

struct e2b_network_view {
    struct text_list allowed, denied;
    bool is_public;
    const char *masked_host; /* or NULL */
};

/* It is the body of PUT /sandboxes/{id}/network, and can only be read. */
MESSAGE(e2b_egress);
MESSAGE(e2b_network_view);

/* The policy as a sandbox stores it, with its members in the order that this dialect has always
 * given them. */
struct opaque e2b_policy_text(const struct network_policy *policy, struct arena *arena);
