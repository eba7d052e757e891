#include "cli/client/event_stream.h"

#include <stdio.h>

#include "cli/client/replies.h"

struct follower {
    const struct arguments *arguments;
    entry_printer *print;
    struct buffer unread;
    int64_t last_id;
    struct retry retry;
};

/* After a lost connection the log comes from its start again. */
static int print_events(void *context, struct bytes piece, struct error *err)
{
    struct follower *follower = context;
    int taken;

    follower->retry = (struct retry){0};
    buffer_append(&follower->unread, piece);

    struct bytes rest = buffer_bytes(&follower->unread);
    for (json_t *entry; (taken = event_take(&rest, &entry, err)) > 0; json_decref(entry)) {
        if (json_get_integer(entry, "id", 0) <= follower->last_id)
            continue;
        follower->last_id = json_get_integer(entry, "id", 0);
        follower->print(follower->arguments, entry);
    }
    memmove(follower->unread.ptr, rest.ptr, rest.len);
    follower->unread.len = rest.len;
    (void)fflush(stdout);
    return taken;
}

int event_stream_follow(struct client *client, const char *path, const struct arguments *arguments,
                        entry_printer *print, struct error *err)
{
    struct follower follower = {arguments, print};
    struct request request = {"GET",
                              path,
                              .header = "Accept: text/event-stream",
                              .single_try = true,
                              .time_limit_s = FOREVER,
                              .write_reply = print_events,
                              .context = &follower};
    int result;

    while ((result = client_call(client, &request, NULL, err)) < 0 &&
           client_retry(client, &follower.retry, err) == 0)
        follower.unread.len = 0;
    buffer_free(&follower.unread);
    return result < 0 ? error_pass(err) : 0;
}
