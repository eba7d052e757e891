/* The column operations.arguments: what an unfinished operation is to do. Each kind of operation
 * sets only the members that it needs. */
#pragma once

#include "protocol/node/sandbox_calls.h"
#include "protocol/store/sandbox_settings.h"

/* The store puts this member in with SQL; see store_mark_operations_stale. */
#define STALE_ARGUMENT "is_stale"

/* A closed network. A node takes a list that is unset to mean that the rules stay as they are. */
#define NO_RULES ((struct rule_list){(struct stored_rule *)no_rules})
extern const struct stored_rule no_rules[1];

struct operation_arguments {
    /* What the node is sent; all but a create send only its lifecycle. The sandbox, the operation
     * and the secrets are not stored, and are filled in for each attempt. lifecycle.cause is set if
     * control began the operation by itself. */
    struct create_request request;
    /* Written to the sandbox's row once the operation has succeeded; or NULL. */
    const struct sandbox_changes *changes;
    int64_t wait_until_ms;        /* it may stand in the capacity queue up to this time */
    struct optional_flag recover; /* of a start: it may go back to an older state */
    /* It was unfinished in a backup of the database, so it may have been done long ago. */
    bool is_stale;

    /* Of an operation on a volume. */
    struct volume_create_request volume;
    struct uuid node;
};

MESSAGE(operation_arguments);
