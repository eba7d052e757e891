/* Turns a log into the events of process.read.
 *
 * An event's id is the log's position after it. A reader whose cursor is not valid in this log gets
 * the log again from its start, but the ids that it sees must still rise. So the bits above the
 * position count such restarts. The reader sends them back in its next cursor, so nothing is
 * stored. */
#pragma once

#include "lib/output/reader.h"
#include "protocol/guest_calls/process.h"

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

/* Goes on after the event with this id. In these two, end is the position up to which the log is
 * whole. */
int replay_begin(struct replay *replay, uint64_t after, uint64_t end, struct error *err);
/* Sends the next event. 0 if there is none. */
int replay_step(struct replay *replay, uint64_t end, struct error *err);
/* Sends the exit, unless it is NULL, and the end frame. */
int replay_finish(struct replay *replay, const struct process_exit *exit, struct error *err);
