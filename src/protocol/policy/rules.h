/* Compiled network rules, as control stores them with a sandbox and as its keeper and gateway get
 * them. lib/policy compiles them from a network policy, and matches traffic against them.
 *
 * Among the allows and denies with no methods or path, the first match wins, and no match denies.
 * Rules gain fields but never change their meaning. A rule with an unknown field is carried along
 * unchanged and refused by whoever must enforce it, since that field might narrow an allow. A
 * limit is the exception: its unknown fields are dropped. */
#pragma once

#include "protocol/codec/codec.h"

enum rule_action {
    RULE_DENY,
    RULE_ALLOW,
    RULE_INJECT, /* sets a header of a request */
    RULE_EXEMPT, /* TLS is not opened */
    RULE_LIMIT,  /* has only limits */
};

/* A secret that belongs to one rule. Its value may quote the project's secrets that uses names. */
struct rule_secret {
    const char *sealed;
    const char *name;
    struct text_list uses;
};

struct network_limits {
    int64_t connections;                 /* 0 for no limit */
    int64_t bytes_per_second;            /* 0 for no limit */
    struct optional_flag quiet_refusals; /* a refused connection is reset, and not told why */
};

/* Text that a rule lacks is NULL. */
struct stored_rule {
    enum rule_action action;
    const char *to; /* "*", "*.NAME", NAME or a CIDR range */
    struct text_list methods;
    const char *path;
    const char *label; /* a profile, or a credential rule's id */
    int port;          /* 0 for any */
    struct integer_list except_ports;

    /* An inject takes the header's value from one of three sources: the secret that a credential
     * reference stands for, whose name control adds; a secret of its own; or a plain value that is
     * too short to be a secret. */
    const char *header;
    const char *reference;
    const char *secret;
    const struct rule_secret *sealed;
    const char *value;

    struct network_limits limits;

    /* The whole rule, if this release cannot read it. Its other members are then zero. */
    struct opaque unreadable;
};

/* An empty list denies everything. */
struct rule_list {
    LIST_MEMBERS(struct stored_rule);
};

/* Such as "allow". */
const char *rule_action_name(enum rule_action action);

MESSAGE(rule_secret);
MESSAGE(network_limits);
MESSAGE(stored_rule);
MESSAGE(rule_list);
