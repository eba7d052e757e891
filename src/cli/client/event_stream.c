#include "cli/client/event_stream.h"

#include <stdio.h>

struct follower {
    event_handler *print;
    void *context;
    struct buffer unread;
    int64_t last_id;
    struct retry retry;
};

/* After a lost connection the server sends the log from its start again. */
static int print_if_new(void *context, struct server_event event, struct error *err)
{
    struct follower *follower = context;

    if (event.id <= follower->last_id)
        return 0;
    follower->last_id = event.id;
    return follower->print(follower->context, event, err);
}

static int print_events(void *context, struct bytes piece, struct error *err)
{
    struct follower *follower = context;
    int result = events_feed(&follower->unread, piece, print_if_new, follower, err);

    follower->retry = (struct retry){0};
    (void)fflush(stdout);
    return result;
}

int event_stream_follow(struct client *client, const char *path, event_handler *print,
                        void *context, struct error *err)
{
    struct follower follower = {print, context};
    struct request request = {"GET",
                              path,
                              .header = "Accept: text/event-stream",
                              .single_try = true,
                              .time_limit_s = FOREVER,
                              .write_reply = print_events,
                              .context = &follower};
    int result;

    while ((result = client_send(client, &request, err)) < 0 &&
           client_retry(client, &follower.retry, err) == 0)
        follower.unread.len = 0;
    buffer_free(&follower.unread);
    return result < 0 ? error_pass(err) : 0;
}
