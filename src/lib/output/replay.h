/* Turns a log into the events of process.read.
 *
 * An event's id is the log's position after it. A reader whose cursor means nothing here gets the
 * log again from its start, and yet its ids must go on rising: the bits above the position count
 * such rounds. They come back with the next cursor, so nothing needs storing. */
#pragma once

#include "lib/output/reader.h"
#include "protocol/codec/untyped_call.h"

struct replay {
    int fd;
    struct log_reader reader;
    uint64_t round;
    bool truncated;
    struct buffer frame;
};

#define auto_replay __attribute__((cleanup(replay_free)))

struct replay replay_new(int fd, int folder);
void replay_free(struct replay *replay);

/* Goes to the request's "after". In each of these, end is where the log is whole up to. */
int replay_begin(struct replay *replay, const json_t *request, uint64_t end, struct error *err);
/* Sends the next event. 0 if there is none. */
int replay_step(struct replay *replay, uint64_t end, struct error *err);
/* Sends the exit, unless it is NULL, and the end frame. */
int replay_finish(struct replay *replay, json_t *exit, struct error *err);
