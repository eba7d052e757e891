/* Getting a job to the node that is to do it, in a cluster: placing a new sandbox, fetching one
 * from the bucket, and going on without a node that is lost. */
#pragma once

#include "server/control/internal.h"
#include "server/control/records/operation_log.h"

enum relocation {
    RELOCATION_CALL,  /* make the job's own call on job->node */
    RELOCATION_FETCH, /* first make sandbox.fetch there, with job->fetch, and then relocation_arrive
                       */
    RELOCATION_DONE,  /* the job needs no node */
    RELOCATION_WAIT,  /* ask again in a moment */
    RELOCATION_FAILED, /* with the error */
};

/* kind is that of the call, which for a failed create is a delete. An error is the store's. */
int relocation_plan(struct control *control, struct job *job, enum operation_kind kind,
                    struct error *err);
int relocation_arrive(struct control *control, struct job *job, const json_t *status,
                      json_t *secrets, struct error *err);
/* If a fetch has not succeeded, gives the sandbox back to the node that still has it. */
int relocation_retreat(struct control *control, struct job *job, struct error *err);
/* After the node has said that it has no room, and so has done nothing. True if another may have.
 */
bool relocation_turn_back(struct control *control, struct job *job);
/* Makes the node refuse the call once another replica could have taken the job over. */
void relocation_stamp(struct control *control, const struct job *job, json_t *arguments);
