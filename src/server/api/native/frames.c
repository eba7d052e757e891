#include "server/api/native/frames.h"

#include "lib/base/base64.h"
#include "lib/base/log.h"
#include "lib/http/sse.h"
#include "protocol/api/input_json.h"
#include "protocol/reasons.h"
#include "server/api/native/errors.h"
#include "server/api/native/ids.h"

int frames_last_event_id(const struct api_request *request, int64_t *ret, struct error *err)
{
    const char *text = http_field(request->http->head, "Last-Event-ID");

    *ret = FEED_FROM_START;
    if (text && *text && !text_to_integer(text, 0, FEED_ID_LIMIT, ret))
        return bad_value(err, "Last-Event-ID", "must be the id of an event: a whole number");
    return 0;
}

/* Where the frame's JSON goes. */
static struct buffer *open_frame(struct frame_sink *sink, const char *type, int64_t id)
{
    sink->message.len = 0;
    if (sink->socket)
        return &sink->message;
    sse_open_record(sink->request->http, type, id);
    return &sink->request->http->output;
}

static void close_frame(struct frame_sink *sink)
{
    if (sink->socket)
        websocket_queue_text(sink->socket, buffer_bytes(&sink->message));
    else
        sse_close_record(sink->request->http);
}

void frames_add(struct frame_sink *sink, json_t *frame)
{
    json_append_to(open_frame(sink, json_get_text(frame, "type", ""),
                              json_get_integer(frame, "id", SSE_NO_ID)),
                   frame);
    close_frame(sink);
    json_decref(frame);
}

void frames_add_greeting(struct frame_sink *sink, const char *session,
                         const struct process_feed *feed, int64_t stdin_offset)
{
    frames_add(sink, json_pack("{s:s, s:o, s:i, s:s, s:o*}", "type", "attached", "session_id",
                               native_id(PROCESS_PREFIX, session), "route_generation", 1,
                               "current_node_id", "local", "stdin_offset",
                               stdin_offset < 0 ? NULL : json_integer(stdin_offset)));
    frames_add(sink, json_pack("{s:s, s:o, s:O?}", "type", "process_started", "process_id",
                               native_id(PROCESS_PREFIX, feed->process_id.text), "pid",
                               json_object_get(feed->process, "pid")));
}

/* The hot path: base64 needs no escaping, so it goes straight into place. */
static void add_output(struct frame_sink *sink, const struct output_event *event)
{
    const char *type = event->stream == OUTPUT_STDERR ? "stderr" : "stdout";
    struct buffer *text = open_frame(sink, type, (int64_t)event->id);

    buffer_printf(text, "{\"type\":\"%s\",\"id\":%llu,\"seq\":%llu,\"data_base64\":\"", type,
                  (unsigned long long)event->id, (unsigned long long)event->seq);
    base64_encode(event->data, text);
    buffer_append(text, bytes_of_text("\"}"));
    close_frame(sink);
}

static void add_resync(struct frame_sink *sink, const struct process_feed *feed)
{
    frames_add(sink, json_pack("{s:s, s:I, s:s}", "type", "resync_required", "id",
                               (json_int_t)feed->last_id, "reason",
                               json_get_text(feed->event, "reason", "cursor_out_of_window")));
}

static void add_exit(struct frame_sink *sink, const struct process_feed *feed)
{
    const json_t *ending = json_object_get(feed->event, "exit");

    frames_add(sink,
               json_pack("{s:s, s:o, s:I, s:s, s:b, s:b}", "type", "process_exited", "process_id",
                         native_id(PROCESS_PREFIX, feed->process_id.text), "exit_code",
                         (json_int_t)json_get_integer(ending, "code", 1), "status",
                         json_get_text(ending, "status", "unknown"), "output_truncated",
                         json_get_flag(feed->event, "output_truncated", false), "out_of_memory",
                         json_get_flag(ending, "out_of_memory", false)));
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
    const char *reason = failure->reason;

    if (text_equal(reason, "unauthorized"))
        return "invalid_token";
    if (text_equal(reason, "already_attached"))
        return "session_already_attached";
    if (text_equal(reason, "bad_request") || text_equal(reason, "bad_value") ||
        text_equal(reason, "wrong_shape"))
        return "attach_frame_invalid";
    return meaning.status < 409 ? meaning.code : "backend_stream_error";
}

void frames_add_error(struct frame_sink *sink, const struct error *failure)
{
    struct native_error meaning = native_classify(failure);
    /* The stream can be taken up again by event id, once the sandbox is back. */
    bool retryable = meaning.retryable || error_is(failure, REASON_SANDBOX_NOT_RUNNING);

    if (meaning.status == 500)
        log_error("%s", failure->text);
    frames_add(sink, json_pack("{s:s, s:s, s:o, s:b, s:o}", "type", "error", "code",
                               stream_code(failure, meaning), "message",
                               json_from_bytes(bytes_of_text(failure->text)), "retryable",
                               retryable, "details", native_error_details(sink->request, failure)));
}

void frames_add_closed(struct frame_sink *sink, const char *reason)
{
    frames_add(sink, json_pack("{s:s, s:s}", "type", "closed", "reason", reason));
}

int frames_refuse_shutdown(struct error *err)
{
    return error_refuse(err, ESHUTDOWN, REASON_SHUTTING_DOWN,
                        "the server is shutting down; reconnect with the last event's id");
}
