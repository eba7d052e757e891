#include "server/api/process_feed.h"

#include <poll.h>

#include "protocol/codec/untyped_call.h"

#define FRAME_TIMEOUT_MS (60 * 1000)
/* A connection that fails sooner than this after a reconnect shows that the sandbox is down. */
#define RECONNECT_PAUSE_MS 1000

int process_feed_attach(struct process_feed *feed, struct control *control,
                        const struct caller *caller, struct session_record *session, int64_t after,
                        struct error *err)
{
    *feed = (struct process_feed){.last_id = after,
                                  .control = control,
                                  .caller = *caller,
                                  .sandbox = session->sandbox,
                                  .process_id = session->process,
                                  .follow = true};
    feed->fd = control_attach(control, caller, session, after, &feed->process, err);
    return feed->fd < 0 ? error_pass(err) : 0;
}

static int connect_feed(struct process_feed *feed, json_t **ret_process, struct error *err)
{
    auto_json json_t *arguments =
        json_pack("{s:s, s:b}", "process", feed->process_id.text, "follow", feed->follow);

    if (feed->last_id != FEED_FROM_START)
        json_object_set_new(arguments, "after", json_integer(feed->last_id));
    feed->fd = control_stream(feed->control, &feed->caller, feed->sandbox.text, "process.read",
                              arguments, ret_process, err);
    return feed->fd < 0 ? error_pass(err) : 0;
}

int process_feed_open(struct process_feed *feed, struct control *control,
                      const struct caller *caller, struct uuid sandbox, struct uuid process,
                      int64_t after, bool follow, struct error *err)
{
    *feed = (struct process_feed){.last_id = after,
                                  .control = control,
                                  .caller = *caller,
                                  .sandbox = sandbox,
                                  .process_id = process,
                                  .follow = follow};
    return connect_feed(feed, &feed->process, err);
}

int process_feed_start(struct process_feed *feed, struct control *control,
                       const struct caller *caller, struct uuid sandbox, const json_t *start,
                       struct error *err)
{
    *feed = (struct process_feed){.last_id = FEED_FROM_START,
                                  .control = control,
                                  .caller = *caller,
                                  .sandbox = sandbox,
                                  .process_id = uuid_new(),
                                  .follow = true};

    auto_json json_t *arguments = json_pack("{s:s, s:b, s:O}", "process", feed->process_id.text,
                                            "follow", true, "start", start);
    feed->fd = control_stream(control, caller, sandbox.text, "process.read", arguments,
                              &feed->process, err);
    return feed->fd < 0 ? error_pass(err) : 0;
}

void process_feed_close(struct process_feed *feed)
{
    close_fd(&feed->fd);
    json_decref(feed->process);
    json_decref(feed->event);
    buffer_free(&feed->frame);
    *feed = (struct process_feed)PROCESS_FEED_CLOSED;
}

bool process_feed_ready(const struct process_feed *feed)
{
    return io_wait(feed->fd, POLLIN, 0) > 0;
}

static int read_event(struct process_feed *feed, struct error *err)
{
    json_decref(take_pointer(feed->event));
    if (json_parse(buffer_bytes(&feed->frame), &feed->event, err) < 0 ||
        (json_object_get(feed->event, "error") && channel_unwrap(feed->event, NULL, err) < 0))
        return error_pass(err);

    const char *name = json_get_text(feed->event, "event", "");
    if (text_equal(name, "resync")) {
        feed->last_id = json_get_integer(feed->event, "id", feed->last_id);
        return FEED_RESYNC;
    }
    return text_equal(name, "exit") ? FEED_EXIT : FEED_NOTHING;
}

static int read_item(struct process_feed *feed, struct error *err)
{
    int type = channel_receive(feed->fd, &feed->frame, FRAME_TIMEOUT_MS, err);

    if (type < 0)
        return error_pass(err);
    if (type == FRAME_JSON)
        return read_event(feed, err);
    if (type == FRAME_END && feed->follow)
        return error_refuse(err, ECONNRESET, REASON_DISCONNECTED,
                            "the output ended before the process");
    if (type == FRAME_END)
        return FEED_END;
    if (!output_event_decode(buffer_bytes(&feed->frame), &feed->output))
        return error_say(err, EBADMSG, "the keeper sent a malformed output event");
    feed->last_id = (int64_t)feed->output.id;
    return FEED_OUTPUT;
}

int process_feed_next(struct process_feed *feed, struct error *err)
{
    int item = read_item(feed, err);

    if (item >= 0 ||
        !(error_is(err, REASON_DISCONNECTED) || error_is(err, REASON_SANDBOX_NOT_RUNNING)))
        return item;

    /* The log outlives the keeper: it may hold more output, and the exit that a stop caused. */
    int64_t now = clock_steady_ms();
    if (feed->reconnected_at_ms && now - feed->reconnected_at_ms < RECONNECT_PAUSE_MS &&
        !control_await_return(feed->control, &feed->caller, feed->sandbox.text))
        return item;
    feed->reconnected_at_ms = now;
    close_fd(&feed->fd);
    return connect_feed(feed, NULL, err) < 0 ? error_pass(err) : FEED_NOTHING;
}
