/* Getting a job to the node that is to do it: placing a new sandbox, fetching one from the bucket,
 * and going on without a node that is lost. */
#pragma once

#include "protocol/node/node_calls.h"
#include "server/control/core/state.h"
#include "server/control/records/operation_log.h"

enum relocation {
    RELOCATION_CALL,   /* make the job's own call on job->node */
    RELOCATION_FETCH,  /* first send job->fetch there, and then call relocation_arrive */
    RELOCATION_DONE,   /* the job needs no node */
    RELOCATION_WAIT,   /* ask again in a moment */
    RELOCATION_FAILED, /* the job fails with the error */
};

/* kind is that of the call, which for a failed create is a delete. A negative result is an error of
 * the store, and no failure of the job. */
int relocation_plan(struct control *control, struct job *job, enum operation_kind kind,
                    struct error *err);
/* After a fetch: gives the sandbox its present rules and secrets, and records its new node. */
int relocation_arrive(struct control *control, struct job *job, const struct sandbox_report *report,
                      struct error *err);
/* If a fetch has not succeeded, gives the sandbox back to the node that still has it. */
int relocation_retreat(struct control *control, struct job *job, struct error *err);
/* After the node has said that it has no room, and so has done nothing. True if the job may now be
 * planned for another node. */
bool relocation_turn_back(struct control *control, struct job *job);
/* What to add to the job's call, so that the node refuses it once another replica could have taken
 * the job over. */
struct call_scope relocation_scope(struct control *control, const struct job *job);

/* Takes off a node a copy that is no longer the sandbox, unless the copy has changed since that
 * revision. If the bucket does not have the same state, the copy becomes an orphan. */
int relocation_discard(struct control *control, const char *node, const struct uuid *sandbox,
                       int64_t revision, struct error *err);
