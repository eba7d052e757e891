/* What a runner does in each phase of an operation. runner.c decides when. */
#pragma once

#include "lib/base/log.h"
#include "server/control/core/state.h"
#include "server/control/records/operation_log.h"

enum phase {
    PHASE_CLAIM,  /* take the sandbox's next operation from the store */
    PHASE_SEND,   /* send it to the node */
    PHASE_AWAIT,  /* read the node's reply */
    PHASE_RECORD, /* write the outcome */
};

struct runner {
    struct control *control;
    struct uuid sandbox;
    char request[REQUEST_ID_LIMIT + 1]; /* the one that started the runner, for the log */

    /* These two are under the stripe's lock. */
    struct runner *next;
    bool has_news; /* the sandbox may have operations that the runner has not seen */
    int news_fd;

    enum phase phase;
    int64_t not_before;   /* the next step's time; while awaiting, when to give up */
    int64_t overtaken_at; /* when the job is canceled in favour of a later operation */
    struct job job;
    int connection;
    struct message reply; /* where the reply on that connection goes */
    int lost_replies;
    int refusals;
    bool complained;
    bool is_in_line; /* the job has joined the capacity queue */
    bool lets_pass;  /* and does not hold up those behind it */
    /* Sandboxes that may have waited for the job which has just ended. It is in the job's arena. */
    struct uuid_list unblocked;
};

/* Takes the step of the runner's phase, and enters the next. False if there is no operation to do.
 */
bool runner_step(struct runner *runner);

/* Sets overtaken_at, if an operation that is queued behind the job will not wait for it. */
void runner_look_behind(struct runner *runner);

/* Cancels the job. */
void runner_give_way(struct runner *runner);
