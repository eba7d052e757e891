/* Getting a job to the node that is to do it, in a cluster: placing a new sandbox, fetching one
 * from the bucket, and going on without a node that is lost. */
#pragma once

#include "server/control/internal.h"
#include "server/control/operations/operation_log.h"

enum passage {
    PASSAGE_CALL,   /* make the job's own call on job->node */
    PASSAGE_FETCH,  /* first make sandbox.fetch there, with job->fetch, and then passage_arrive */
    PASSAGE_DONE,   /* the job needs no node */
    PASSAGE_WAIT,   /* ask again in a moment */
    PASSAGE_FAILED, /* with the error */
};

/* kind is that of the call, which for a failed create is a delete. An error is the store's. */
int passage_plan(struct control *control, struct job *job, enum operation_kind kind,
                 struct error *err);
int passage_arrive(struct control *control, struct job *job, const json_t *status, json_t *secrets,
                   struct error *err);
/* If a fetch has not succeeded, gives the sandbox back to the node that still has it. */
int passage_retreat(struct control *control, struct job *job, struct error *err);
/* After the node has said that it has no room, and so has done nothing. True if another may have.
 */
bool passage_turn_back(struct control *control, struct job *job);
/* Makes the node refuse the call once another replica could have taken the job over. */
void passage_stamp(struct control *control, const struct job *job, json_t *arguments);
