#include "server/api/native/events.h"

#include "lib/http/sse.h"
#include "server/api/native/frames.h"
#include "server/api/native/routes.h"
#include "server/api/process_stdin.h"
#include "server/api/query.h"

/* 1 at the end of the feed, 0 if the client left first. */
static int follow_feed(struct frame_sink *sink, struct process_feed *feed, struct error *err)
{
    struct http_exchange *http = sink->request->http;
    int timeout_ms = 0; /* what is ready at once shares the first write with the head */

    for (;; timeout_ms = HEARTBEAT_MS) {
        struct pollfd watched[] = {{feed->fd, POLLIN},
                                   {http_client_fd(http), POLLRDHUP},
                                   {sink->request->server->stop_fd, POLLIN}};
        int ready = poll(watched, COUNT_OF(watched), timeout_ms);

        if (watched[1].revents)
            return 0;
        if (watched[2].revents)
            return frames_refuse_shutdown(err);
        int ended = watched[0].revents ? frames_relay(sink, feed, err) : 0;
        if (ended)
            return ended;
        if (!ready && timeout_ms)
            sse_add_heartbeat(http);
        if (http_stream_flush(http, (struct bytes){0}, err) < 0)
            return 0;
    }
}

static int stream(struct api_request *request, const char *session, struct process_feed *feed,
                  const struct command_view *command, struct error *err)
{
    struct frame_sink sink = {request};

    /* A client may stop reading for as long as it likes. The process then waits, and TCP detects a
     * dead peer. */
    request->http->stall_timeout_ms = FOREVER;
    sse_begin(request->http, command ? 201 : 200);
    if (command)
        frames_add(&sink, &(struct stream_frame){STREAM_COMMAND, command});
    frames_add_greeting(&sink, session, feed, -1);

    int ended = follow_feed(&sink, feed, err);
    if (!ended)
        return 0;
    if (ended < 0)
        frames_add_error(&sink, err);
    frames_add_closed(&sink, ended < 0 ? "error" : "backend_closed");
    return http_stream_end(request->http, err);
}

/* Server-sent events carry no input, so a process that reads its stdin would wait for ever. */
static int close_stdin(const struct process_feed *feed, struct error *err)
{
    auto_process_stdin struct process_stdin input = PROCESS_STDIN_CLOSED;

    if (process_stdin_open(&input, feed, err) < 0)
        return error_pass(err);
    process_stdin_queue_end(&input);
    process_stdin_deliver(&input);
    return 0;
}

int native_stream_session(struct api_request *request, struct session_record *session,
                          const struct command_view *command, struct error *err)
{
    auto_process_feed struct process_feed feed = PROCESS_FEED_CLOSED;
    int64_t after;

    if (session->pty && !session->started)
        return bad_value(err, "pty", "needs a WebSocket to start; open attach.url");
    if (frames_last_event_id(request, &after, err) < 0 ||
        process_feed_attach(&feed, request->control, &request->caller, session, after, err) < 0)
        return error_pass(err);
    if (session->has_stdin && !session->pty && !process_feed_had_ended(&feed) &&
        close_stdin(&feed, err) < 0)
        return error_pass(err);
    return stream(request, session->id.text, &feed, command, err);
}

static int stream_session_events(struct api_request *request, struct error *err)
{
    return native_stream_session(request, &request->session, NULL, err);
}

static int stream_process_events(struct api_request *request, struct error *err)
{
    auto_process_feed struct process_feed feed = PROCESS_FEED_CLOSED;
    bool follow = true;
    int64_t after;

    if (query_flag(&request->http->target, "follow", &follow, err) < 0 ||
        frames_last_event_id(request, &after, err) < 0 ||
        process_feed_open(&feed, request->control, &request->caller, request->sandbox,
                          request->object, after, follow, err) < 0)
        return error_pass(err);
    return stream(request, request->object.text, &feed, NULL, err);
}

const struct route native_event_routes[] = {
    {"GET", PROCESS "/events", stream_process_events, .rights = FOR_SANDBOX},
    {"GET", SESSION "/events", stream_session_events, .access = ACCESS_ATTACH_TOKEN},
    {NULL},
};
