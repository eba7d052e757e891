/* A network policy as users write it, in the form of the SPACE API. lib/policy/policy.h checks it
 * and compiles it to rules.
 *
 * Decoding never fails, because the check names each fault in words that users know. Text that is
 * missing is NULL, and text of the wrong type is "". A number that is missing is 0, and one that is
 * no positive integer is -1. Each `fault` is NULL, or says why its struct was no object with known
 * members, in words that follow the struct's path in an error.
 *
 * A policy is stored and shown as it was written. So a decoded policy is encoded from as_written,
 * and of its other members only the lists allow and deny may be changed. A policy that a program
 * builds has no as_written, and is encoded from its members. */
#pragma once

#include "protocol/policy/rules.h"

#define POLICY_DESTINATION_LIMIT 1024 /* in each list of destinations */
#define POLICY_BINDING_LIMIT 256      /* headers, in all credential rules */

struct policy_destination {
    /* Exactly one of these five is set. A profile that has any other member beside it is "". */
    const char *profile, *ip, *cidr, *domain, *wildcard_domain;
    struct text_list methods;
    const char *path;
    int64_t port;
    const char *fault;
    struct opaque as_written;
};

struct policy_destination_list {
    LIST_MEMBERS(struct policy_destination);
    bool is_faulty; /* it was no list, or too long */
};

struct header_binding {
    const char *header_name;
    const char *credential_reference_id;
    const struct rule_secret *sealed;
    const char *value; /* NULL too if it has the wrong type */
    const char *fault;
};

struct header_binding_list {
    LIST_MEMBERS(struct header_binding);
};

struct credential_rule {
    const char *rule_id;
    struct {
        const char *exact_host, *wildcard_host, *path_prefix;
        int64_t port;
        const char *fault;
    } destination;
    struct header_binding_list bindings; /* "credential_header_bindings" */
    struct text_list methods;            /* "supported_http_methods" */
    const char *fault;
};

struct credential_rule_list {
    LIST_MEMBERS(struct credential_rule);
    bool is_faulty; /* it was no list */
};

struct network_policy {
    const char *version;
    struct {
        const char *default_action;
        struct policy_destination_list allow, deny;
        const char *fault;
    } egress;
    struct network_limits limits;
    bool has_limits; /* "limits" was given, even if it was empty */
    bool has_faulty_quiet_refusals;
    const char *limits_fault;
    const char *tls_interception;
    struct policy_destination_list exemptions;    /* "tls_interception_exemptions" */
    struct credential_rule_list credential_rules; /* "network_credential_rules" */
    const char *fault;
    struct opaque as_written;
};

/* The policy that denies everything. */
#define CLOSED_POLICY ((struct network_policy){.version = "v1", .egress.default_action = "deny"})

/* Reads a policy that was kept as text. NULL if there is none, or if it is null. */
struct network_policy *network_policy_of(struct opaque text, struct arena *arena);

MESSAGE(policy_destination);
MESSAGE(network_policy);
