/* An operation's way through the store: queued, claimed, ended. Only the first step need be
 * durable, since an operation whose later steps are lost is simply repeated. */
#pragma once

#include "server/store/store.h"

/* An operation being worked on, and what came of it. */
struct job {
    struct operation_record operation; /* its failure is set as soon as there is one */
    json_t *arguments;                 /* for the node */
    json_t *status;                    /* the node's answer */
    bool cleaned_up;                   /* a failed create has left nothing on the node */

    /* In a cluster; see passage.h. */
    struct uuid worker;
    struct uuid node;
    json_t *fetch;
    struct uuid source; /* the node that keeps its copy until the fetch has succeeded */
    int64_t source_revision;
    bool has_arrived;
    bool had_copy; /* the bucket had the state that the call is about to change */
    bool leaves_lost_node;
};

void job_free(struct job *job);

/* In a transaction. The arguments may be NULL. */
int operation_log_add(struct store *store, const struct sandbox_status *status,
                      enum operation_kind kind, const json_t *arguments,
                      struct operation_record *ret, struct error *err);
/* 1 with the sandbox's next job, 0 if it has none or another replica is at it. */
int operation_log_claim(struct store *store, const char *sandbox, struct uuid worker,
                        bool may_restart, struct job *ret, struct error *err);
/* Gives the standing, or ESTALE if another replica has taken the job over. */
int operation_log_check_owner(struct store *store, const struct job *job,
                              struct sandbox_status *ret, struct error *err);
/* Notes that the job is about to be tried again. */
int operation_log_requeue(struct store *store, struct job *job, struct error *err);
int operation_log_end(struct store *store, struct job *job, struct error *err);
/* The body of operation_log_end, for use in a transaction. Its context is the job. */
int operation_log_write_end(struct store *store, void *context, struct error *err);

/* The node's report of an operation's outcome may come before its reply, and gets the same reason.
 */
int operation_log_explain_early(struct store *store, struct sandbox_status *status,
                                struct error *err);
