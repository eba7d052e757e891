/* What a lane does in each phase of an operation. lane.c decides when. */
#pragma once

#include "lib/base/log.h"
#include "server/control/cluster/relocation.h"

enum phase {
    PHASE_CLAIM,
    PHASE_SEND,
    PHASE_AWAIT,
    PHASE_RECORD,
};

struct runner {
    struct control *control;
    struct uuid sandbox;
    struct runner *next; /* under the stripe's lock, as is the next one */
    bool has_news;
    int news_fd;

    enum phase phase;
    struct job job;
    int connection;
    int lost_replies;
    int refusals;
    bool complained;
    bool is_in_line;
    bool lets_pass;
    char request[REQUEST_ID_LIMIT + 1]; /* that opened the lane, for the log */
    int64_t not_before;                 /* the next step's time; while awaiting, when to give up */
    int64_t overtaken_at;
};

/* Takes the step of its phase, and enters the next. False if there is no operation to do. */
bool runner_step(struct runner *runner);

/* Sets overtaken_at, if an operation that is queued behind this one will not wait for it. */
void runner_look_behind(struct runner *runner);

/* Cancels the operation at hand. */
void runner_give_way(struct runner *runner);
