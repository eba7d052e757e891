#include "server/api/native/frames.h"

#include "lib/base/log.h"
#include "lib/http/sse.h"
#include "protocol/api/ids.h"
#include "protocol/reasons.h"
#include "server/api/native/errors.h"

int frames_last_event_id(const struct api_request *request, int64_t *ret, struct error *err)
{
    const char *text = http_field(request->http->head, "Last-Event-ID");

    *ret = FEED_FROM_START;
    if (text && *text && !text_to_integer(text, 0, EVENT_ID_LIMIT, ret))
        return bad_value(err, "Last-Event-ID", "must be the id of an event: a whole number");
    return 0;
}

/* Returns the buffer that the frame's JSON goes into. */
static struct buffer *open_frame(struct frame_sink *sink, enum stream_frame_type type, int64_t id)
{
    sink->message.len = 0;
    if (sink->socket)
        return &sink->message;
    sse_open_record(sink->request->http, stream_frame_type_name(type), id);
    return &sink->request->http->output;
}

static void close_frame(struct frame_sink *sink)
{
    if (sink->socket)
        websocket_queue_text(sink->socket, buffer_bytes(&sink->message));
    else
        sse_close_record(sink->request->http);
}

void frames_add(struct frame_sink *sink, const struct stream_frame *frame)
{
    stream_frame_encode(frame, open_frame(sink, frame->type, integer_or(frame->id, SSE_NO_ID)));
    close_frame(sink);
}

void frames_add_greeting(struct frame_sink *sink, const char *session,
                         const struct process_feed *feed, int64_t stdin_offset)
{
    auto_arena struct arena arena = {0};
    struct stream_frame attached = {
        .type = STREAM_ATTACHED,
        .session_id = prefixed_id(&arena, PROCESS_PREFIX, session),
        .route_generation = 1,
        .current_node_id = "local",
        .stdin_offset = {.is_set = stdin_offset >= 0, .value = stdin_offset},
    };
    struct stream_frame started = {
        .type = STREAM_PROCESS_STARTED,
        .process_id = prefixed_id(&arena, PROCESS_PREFIX, feed->process_id.text),
        .pid = some_integer(feed->process.pid),
    };

    frames_add(sink, &attached);
    frames_add(sink, &started);
}

static void add_output(struct frame_sink *sink, const struct output_event *event)
{
    enum stream_frame_type type = event->stream == OUTPUT_STDERR ? STREAM_STDERR : STREAM_STDOUT;

    stream_frame_encode_output(type, event->id, event->seq, event->data,
                               open_frame(sink, type, (int64_t)event->id));
    close_frame(sink);
}

static void add_resync(struct frame_sink *sink, const struct process_feed *feed)
{
    frames_add(sink,
               &(struct stream_frame){STREAM_RESYNC_REQUIRED, .id = some_integer(feed->last_id),
                                      .reason = feed->event.reason});
}

static void add_exit(struct frame_sink *sink, const struct process_feed *feed)
{
    const struct process_exit *ending = feed->event.exit;
    auto_arena struct arena arena = {0};
    struct stream_frame frame = {
        .type = STREAM_PROCESS_EXITED,
        .process_id = prefixed_id(&arena, PROCESS_PREFIX, feed->process_id.text),
        .exit_code = some_integer(ending->code),
        .status = exit_kind_name(ending->status),
        .output_truncated = some_flag(flag_or(feed->event.output_truncated, false)),
        .out_of_memory = some_flag(ending->out_of_memory),
    };

    frames_add(sink, &frame);
}

static size_t queued_bytes(const struct frame_sink *sink)
{
    return sink->socket ? websocket_backlog(sink->socket) : sink->request->http->output.len;
}

int frames_relay(struct frame_sink *sink, struct process_feed *feed, struct error *err)
{
    do {
        int item = process_feed_next(feed, err);

        if (item < 0)
            return error_pass(err);
        if (item == FEED_OUTPUT)
            add_output(sink, &feed->output);
        if (item == FEED_RESYNC)
            add_resync(sink, feed);
        if (item == FEED_EXIT)
            add_exit(sink, feed);
        if (item == FEED_EXIT || item == FEED_END)
            return 1;
    } while (queued_bytes(sink) < FRAME_BATCH_SIZE && process_feed_ready(feed));
    return 0;
}

static const char *stream_code(const struct error *failure, struct native_error meaning)
{
    if (error_is(failure, REASON_UNAUTHORIZED))
        return "invalid_token";
    if (error_is(failure, REASON_ALREADY_ATTACHED))
        return "session_already_attached";
    if (error_is(failure, REASON_BAD_REQUEST) || error_is(failure, REASON_BAD_VALUE) ||
        error_is(failure, REASON_WRONG_SHAPE))
        return "attach_frame_invalid";
    return meaning.status < 409 ? meaning.code : "backend_stream_error";
}

void frames_add_error(struct frame_sink *sink, const struct error *failure)
{
    struct native_error meaning = native_classify(failure);
    /* Once the sandbox runs again, the client can resume the stream by the last event's id. */
    bool retryable = meaning.retryable || error_is(failure, REASON_SANDBOX_NOT_RUNNING);
    auto_arena struct arena arena = {0};
    struct error_details details = native_error_details(sink->request, failure, &arena);

    if (meaning.status == 500)
        log_error("%s", failure->text);
    frames_add(sink,
               &(struct stream_frame){STREAM_ERROR, .code = stream_code(failure, meaning),
                                      .message = failure->text, .retryable = some_flag(retryable),
                                      .details = &details});
}

void frames_add_closed(struct frame_sink *sink, const char *reason)
{
    frames_add(sink, &(struct stream_frame){STREAM_CLOSED, .reason = reason});
}

int frames_refuse_shutdown(struct error *err)
{
    return error_refuse(err, ESHUTDOWN, REASON_SHUTTING_DOWN,
                        "the server is shutting down; reconnect with the last event's id");
}
