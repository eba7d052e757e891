/* A process's events, each once and in order, even if the keeper's connection is replaced. */
#pragma once

#include "protocol/guest_calls/output_event.h"
#include "server/control/resources/commands.h"

#define FEED_FROM_START (-1)
/* Event ids must fit a JavaScript number. */
#define FEED_ID_LIMIT ((INT64_C(1) << 53) - 1)

enum feed_item {
    FEED_NOTHING, /* poll again: the descriptor may have changed */
    FEED_OUTPUT,
    FEED_RESYNC,
    FEED_EXIT,
    FEED_END, /* of a feed that does not follow, while the process still runs */
};

struct process_feed {
    int fd;
    json_t *process; /* as it stood when the feed was opened */
    int64_t last_id;
    struct output_event output; /* of FEED_OUTPUT */
    json_t *event;              /* of FEED_RESYNC and FEED_EXIT */

    struct control *control;
    struct caller caller;
    struct uuid sandbox;
    struct uuid process_id;
    bool follow;
    int64_t reconnected_at_ms;
    struct buffer frame;
};

#define auto_process_feed __attribute__((cleanup(process_feed_close)))
#define PROCESS_FEED_CLOSED {.fd = -1}

/* Starts the session's command if nothing has yet. */
int process_feed_attach(struct process_feed *feed, struct control *control,
                        const struct caller *caller, struct session_record *session, int64_t after,
                        struct error *err);
/* Starts a command that needs no session. start is the arguments of process.start. */
int process_feed_start(struct process_feed *feed, struct control *control,
                       const struct caller *caller, struct uuid sandbox, const json_t *start,
                       struct error *err);
/* Only reads. */
int process_feed_open(struct process_feed *feed, struct control *control,
                      const struct caller *caller, struct uuid sandbox, struct uuid process,
                      int64_t after, bool follow, struct error *err);
void process_feed_close(struct process_feed *feed);

/* Whether the process had ended before the feed was opened. */
static inline bool process_feed_had_ended(const struct process_feed *feed)
{
    return json_is_object(json_object_get(feed->process, "exit"));
}

bool process_feed_ready(const struct process_feed *feed);
/* The next item, once the descriptor is readable. After an error, a new feed from last_id misses
 * nothing. */
int process_feed_next(struct process_feed *feed, struct error *err);
