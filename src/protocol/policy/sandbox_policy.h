/* What a node tells a keeper about one sandbox's network. */
#pragma once

#include "protocol/policy/rules.h"
#include "protocol/policy/secret.h"

/* The keeper passes this on to its gateway. {0} denies everything. */
struct sandbox_policy {
    const char *sandbox; /* its host name, for the advice in a refusal; or NULL */
    struct rule_list rules;
    struct rule_list ceiling; /* the operator's; there is none if its items are NULL */
    struct unsealed_secret_list secrets;
};

/* An HTTP proxy through which all connections leave. */
struct upstream_proxy {
    const char *host;
    int port;
    const char *authorization; /* the value of Proxy-Authorization, or NULL */
};

/* The gateway never sees these. */
struct operator_settings {
    struct text_map resolve;      /* from a name to the address that it is pinned to */
    struct text_list open_ranges; /* CIDR ranges that a policy may allow though they are private */
    const struct upstream_proxy *proxy; /* or NULL */
    const char *upstream_ca;            /* the path of more trusted roots, or NULL */
    const char *authority; /* the path of the project's authority, from the sandbox's folder */
};

MESSAGE(sandbox_policy);
MESSAGE(upstream_proxy);
MESSAGE(operator_settings);
