/* An operation's way through the store: it is queued, claimed and ended. Only the first step need
 * be durable, since an operation whose later steps are lost is simply repeated. */
#pragma once

#include "server/store/operations.h"
#include "server/store/sandboxes.h"

/* The cause of an operation whose only purpose is to make a node fetch the sandbox. */
#define CAUSE_RELOCATION "relocation"

/* An operation that is being worked on, and what has come of it. */
struct job {
    struct operation_record operation; /* its failure is set as soon as there is one */
    struct operation_arguments arguments;
    struct sandbox_report report;  /* the node's reply; zero until then, and for some kinds */
    struct snapshot_size snapshot; /* its reply to a snapshot */
    bool cleaned_up;               /* a failed create has left nothing on the node */
    struct arena arena;

    /* The rest is used in a cluster only; see cluster/relocation.h. */
    struct uuid worker;
    struct uuid node;
    const struct create_request *fetch; /* to send before the job's own call, or NULL */
    struct arena fetch_arena;
    struct uuid source; /* the node that keeps its copy until the fetch has succeeded */
    int64_t source_revision;
    bool has_arrived;
    bool had_copy; /* the bucket had the state that the call is about to change */
    bool leaves_lost_node;
};

void job_free(struct job *job);

/* Why control began the operation by itself, or NULL if a client asked for it. */
static inline const char *job_cause(const struct job *job)
{
    return job->arguments.request.lifecycle.cause;
}

/* In a transaction: queues an operation for the id and the project of status. The arguments may be
 * NULL. */
int operation_log_add(struct store *store, const struct sandbox_status *status,
                      enum operation_kind kind, const struct operation_arguments *arguments,
                      struct operation_record *ret, struct error *err);
/* 1 with the sandbox's next job, or 0 if it has none or another replica is at it. With may_restart,
 * a sandbox that has lost its VM gets a job that starts it. */
int operation_log_claim(struct store *store, const char *sandbox, struct uuid worker,
                        bool may_restart, struct job *ret, struct error *err);
/* Gives the sandbox's status, or ESTALE if another replica has taken the job over. */
int operation_log_check_owner(struct store *store, const struct job *job,
                              struct sandbox_status *ret, struct error *err);
/* Notes that the job is about to be tried again. */
int operation_log_requeue(struct store *store, struct job *job, struct error *err);
int operation_log_end(struct store *store, struct job *job, struct error *err);
/* The body of operation_log_end, for use in a transaction. Its context is the job. */
int operation_log_write_end(struct store *store, void *context, struct error *err);

/* A node may report an operation's outcome before it replies. This gives the status the reason that
 * the operation's end will give it. */
int operation_log_explain_early(struct store *store, struct sandbox_status *status,
                                struct error *err);
