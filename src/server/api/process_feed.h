/* A process's events, each once and in order, even if the keeper's connection is replaced. */
#pragma once

#include "protocol/guest_calls/output_event.h"
#include "server/control/resources/commands.h"

#define FEED_FROM_START (-1)

enum feed_item {
    FEED_NOTHING, /* poll again, and note that the descriptor may have changed */
    FEED_OUTPUT,
    FEED_RESYNC,
    FEED_EXIT,
    FEED_END, /* of a feed that does not follow, while the process still runs */
};

struct process_feed {
    int fd;
    struct process_info process; /* as it stood when the feed was opened */
    int64_t last_id;
    struct output_event output; /* of FEED_OUTPUT */
    struct process_event event; /* of FEED_RESYNC and FEED_EXIT */

    struct control *control;
    struct caller caller;
    struct uuid sandbox;
    struct uuid process_id;
    bool follow;
    int64_t reconnected_at_ms;
    struct buffer frame;
    struct arena process_arena, event_arena;
};

#define auto_process_feed __attribute__((cleanup(process_feed_close)))
#define PROCESS_FEED_CLOSED {.fd = -1}

/* Starts the session's command if nothing has yet. */
int process_feed_attach(struct process_feed *feed, struct control *control,
                        const struct caller *caller, struct session_record *session, int64_t after,
                        struct error *err);
/* Starts a command that needs no session. */
int process_feed_start(struct process_feed *feed, struct control *control,
                       const struct caller *caller, struct uuid sandbox,
                       const struct process_spec *start, struct error *err);
/* Reads a process that exists. */
int process_feed_open(struct process_feed *feed, struct control *control,
                      const struct caller *caller, struct uuid sandbox, struct uuid process,
                      int64_t after, bool follow, struct error *err);
void process_feed_close(struct process_feed *feed);

/* Whether the process had ended before the feed was opened. */
static inline bool process_feed_had_ended(const struct process_feed *feed)
{
    return feed->process.exit != NULL;
}

bool process_feed_ready(const struct process_feed *feed);
/* Returns the next enum feed_item; the descriptor must be readable. After an error, a new feed that
 * starts at last_id misses nothing. */
int process_feed_next(struct process_feed *feed, struct error *err);
