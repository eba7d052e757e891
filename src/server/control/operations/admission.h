/* How a request becomes an operation: in one durable commit, with its receipt. */
#pragma once

#include "server/control/internal.h"

struct admission {
    struct control *control;
    const struct caller *caller;
    struct receipt receipt;
    struct operation_record operation; /* that answers the request */

    /* For admit_action. */
    const char *sandbox;
    enum operation_kind kind;
    json_t *arguments; /* for the node; "changes" and "cause" are for control itself */
    /* May be NULL. Runs in the transaction, before the operation is queued. */
    int (*prepare)(struct store *store, struct admission *admission, struct error *err);
    void *context;
};

/* 1, with the first request's operation, if this is a repeat. */
int admission_recall(struct store *store, struct admission *admission, struct error *err);
/* A durable transaction, unless the server is shutting down. The body gets the submission. */
int admission_commit(struct admission *admission, int flags, transaction_body body,
                     struct error *err);
/* Waits for the commit, sets the work going and gives the operation as it stands after wait_ms. */
int admission_start_work(const struct admission *admission, int wait_ms,
                         struct operation_record *ret, struct error *err);

/* All of the above, for an operation on a sandbox that exists. ret may be NULL. */
int admit_action(struct admission *admission, int wait_ms, struct operation_record *ret,
                 struct error *err);
/* Its transaction's body. */
int admission_write_action(struct store *store, void *admission, struct error *err);

/* In a transaction: refuses so many more VMs if there is no room for them, or, if they
 * wait, none in the line. */
int check_capacity(const struct admission *admission, int64_t count,
                   const struct sandbox_size *size, bool waits, struct error *err);
/* In a transaction: refuses a name, which may be NULL, that a sandbox of the project has. */
int check_name_is_free(struct store *store, const char *project, const char *name,
                       struct error *err);
/* In a transaction: adds the sandbox, its hold on its volumes, and its create. */
int write_new_sandbox(struct store *store, const struct sandbox_record *sandbox,
                      const json_t *source, json_t *rules, json_t *env,
                      struct operation_record *ret, struct error *err);
/* In a transaction, as a submission's prepare: adds the snapshot that the context describes. */
int prepare_snapshot(struct store *store, struct admission *admission, struct error *err);
