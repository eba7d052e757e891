/* Secrets on their way from a user to a gateway. Control has a node seal a secret, and stores the
 * sealed text beside a description. A node unseals a sandbox's secrets for its keeper.
 * lib/policy/secrets.h checks the values, and says what they mean. */
#pragma once

#include "protocol/call.h"

/* A sandbox has at most so many of its project's secrets, and as many of its own. */
#define SECRET_COUNT_LIMIT 64
#define SECRET_NAME_SIZE 129

/* A secret's name is that of an environment variable. */
bool secret_is_name(const char *text);

/* What E2B's API says about a secret beyond berth's own description. */
struct secret_e2b_details {
    const char *name;
    struct opaque metadata;
    int64_t created_at_ms;
    int64_t version;
};

/* All that may be shown of a secret. A list that was not given has NULL as its items. */
struct secret_description {
    const char *name;
    struct text_list hosts; /* "HOST[:PORT]" */
    struct text_list methods, paths;
    struct text_list headers, query_parameters;
    struct optional_flag plain_http;
    int64_t expires_at_ms; /* 0 for never */
    const struct secret_e2b_details *e2b;
    /* Control adds these two as it stores the description. */
    const char *kind; /* "value" or "aws" */
    int64_t updated_at_ms;
};

struct secret_description_list {
    LIST_MEMBERS(struct secret_description);
};

struct aws_key_pair {
    const char *access_key_id, *secret_access_key;
    const char *session_token; /* or NULL */
};

/* What is sealed. It has either a value or a key pair. */
struct secret_spec {
    const char *value;
    const struct aws_key_pair *aws;
    struct secret_description description;
};

/* The members of a secret that a user may write, from value to plain_http. Decoding ignores all
 * others and never fails: a member of the wrong type becomes a value that secret_check refuses, so
 * the user gets that check's explanation. */
struct secret_input {
    struct secret_spec spec;
};

/* A secret that a sandbox has, as control sends it to the node. */
struct sealed_secret {
    const char *name;
    const char *sealed;
    bool own;      /* it is the sandbox's, and not its project's */
    bool attached; /* the guest has its placeholder; otherwise only rules use it */
    bool quotes;   /* it is a rule's, and its value may quote other secrets */
};

struct sealed_secret_list {
    LIST_MEMBERS(struct sealed_secret);
};

/* The same secret as the node sends it to the keeper. */
struct unsealed_secret {
    struct secret_spec spec;
    bool attached, own, quotes;
    /* The list of headers is there only for a gateway of the first release. */
    bool usual_headers;
};

struct unsealed_secret_list {
    LIST_MEMBERS(struct unsealed_secret);
};

struct secret_seal_request {
    const char *project; /* or NULL for the default one */
    struct secret_spec secret;
};

struct secret_seal_reply {
    const char *sealed;
};

MESSAGE(secret_e2b_details);
MESSAGE(secret_description);
MESSAGE(aws_key_pair);
MESSAGE(secret_spec);
MESSAGE(secret_input);
MESSAGE(sealed_secret);
MESSAGE(sealed_secret_list);
MESSAGE(unsealed_secret);
MESSAGE(secret_seal_request);
MESSAGE(secret_seal_reply);

CALL_TYPES(SECRET_SEAL, secret_seal, secret_seal_request, secret_seal_reply);
