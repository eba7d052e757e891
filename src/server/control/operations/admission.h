/* How a request becomes an operation: in one durable commit, together with its receipt. */
#pragma once

#include "server/control/core/receipts.h"
#include "server/control/core/state.h"
#include "server/store/operations.h"

struct admission {
    struct control *control;
    const struct caller *caller;
    struct receipt receipt;
    struct operation_record operation; /* the one that answers the request */

    /* For admit_action. */
    const char *sandbox;
    enum operation_kind kind;
    struct operation_arguments arguments;
    /* May be NULL. It runs in the transaction, before the operation is queued, and may refuse the
     * operation or complete its arguments. */
    int (*prepare)(struct store *store, struct admission *admission, struct error *err);
    void *context;
};

/* For an operation that control begins by itself. */
static inline struct operation_arguments arguments_with_cause(const char *cause)
{
    return (struct operation_arguments){.request.lifecycle.cause = cause};
}

/* 1 if the request is a repeat. The admission then has the first request's operation. */
int admission_recall(struct store *store, struct admission *admission, struct error *err);
/* Runs a durable transaction, unless the server is shutting down. The body's context is the
 * admission. */
int admission_commit(struct admission *admission, int flags, transaction_body body,
                     struct error *err);
/* Waits until the commit is on disk, and starts the work. Unless ret is NULL, it gives the
 * operation as it stands once it has ended or wait_ms has passed. */
int admission_start_work(const struct admission *admission, int wait_ms,
                         struct operation_record *ret, struct error *err);

/* All of the above, for an operation on a sandbox that exists. */
int admit_action(struct admission *admission, int wait_ms, struct operation_record *ret,
                 struct error *err);
/* The body of that function's transaction. */
int admission_write_action(struct store *store, void *context, struct error *err);
