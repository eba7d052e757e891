/* A process's output and input over a WebSocket. One thread polls all three connections and waits
 * on none of them, so input still arrives while output is held up, and the other way round. */
#include "protocol/reasons.h"
#include "server/api/native/attach_token.h"
#include "server/api/native/errors.h"
#include "server/api/native/frames.h"
#include "server/api/native/routes.h"
#include "server/api/native/tunnel.h"
#include "server/api/process_stdin.h"

#define FIRST_FRAME_TIMEOUT_MS 5000
/* Parsed JSON can take 50 times the room of its text, and this frame comes from anybody. */
#define FIRST_FRAME_LIMIT 4096
/* The most sockets that may be waiting to send their token. Each can make the server hold a frame.
 */
#define UNIDENTIFIED_LIMIT 128
#define FRAMES_PER_TURN 64
/* When the connection for input fails, the feed gets this long to report what became of the
 * process, since it can say more. */
#define WRITER_LOSS_GRACE_MS 1000

/* What a step of the loop gives, besides an error. */
enum progress {
    GOING_ON,
    PROCESS_ENDED,
    CLIENT_CLOSED,
    TUNNEL_ENDED,
};

/* A frame that is acknowledged once the guest has it. */
struct pending_ack {
    int64_t seq;
    bool is_input;
};

struct attachment {
    struct api_request *request;
    struct frame_sink sink;
    struct process_feed feed;
    struct process_stdin input;
    int64_t after;
    struct buffer message;
    struct buffer pending_acks;
    struct error writer_failure;
    int64_t writer_deadline; /* FOREVER unless the writer failed with input unanswered */
    int64_t next_ping;
};

static int connect_process(struct attachment *attachment, struct error *err)
{
    struct api_request *request = attachment->request;

    if (process_feed_attach(&attachment->feed, request->control, &request->caller,
                            &request->session, attachment->after, err) < 0)
        return error_pass(err);
    /* The output of an ended process can be read by anyone, in any state of the sandbox. */
    if (!process_feed_had_ended(&attachment->feed))
        return process_stdin_open(&attachment->input, &attachment->feed, err);
    return 0;
}

static int await_message(struct attachment *attachment, int timeout_ms, struct error *err)
{
    struct websocket *socket = attachment->sink.socket;
    int64_t deadline = deadline_after(timeout_ms);
    int got;

    while (!(got = websocket_receive(socket, &attachment->message)) && deadline_left(deadline) &&
           websocket_flush(socket) == 0) {
        struct pollfd watch = websocket_watch(socket, true);
        (void)poll(&watch, 1, deadline_left(deadline));
    }
    if (got <= 0)
        return error_refuse(err, EACCES, REASON_UNAUTHORIZED, "no attach frame came within %d s",
                            timeout_ms / 1000);
    return 0;
}

static int identify(struct attachment *attachment, struct error *err)
{
    struct api_request *request = attachment->request;
    auto_arena struct arena arena = {0};
    struct client_frame frame = {0};

    request->server->unidentified++;
    int result = await_message(attachment, FIRST_FRAME_TIMEOUT_MS, err);
    request->server->unidentified--;
    if (result < 0)
        return error_pass(err);
    if (attachment->message.len > FIRST_FRAME_LIMIT)
        return error_refuse(err, EINVAL, REASON_BAD_REQUEST,
                            "the first frame must be an attach of at most %d bytes",
                            FIRST_FRAME_LIMIT);
    if (client_text_read(buffer_bytes(&attachment->message), &arena, client_frame_target(&frame),
                         err) < 0)
        return error_pass(err);
    if (frame.type != CLIENT_ATTACH)
        return bad_value(err, "type", "must be attach in the first frame, with the token");
    attachment->after = integer_or(frame.last_event_id, attachment->after);
    if (router_authorize(request, native_bare_token(frame.token ? frame.token : ""), err) < 0)
        return error_pass(err);
    if (request->session.port)
        return native_tunnel(request, attachment->sink.socket, err) < 0 ? error_pass(err)
                                                                        : TUNNEL_ENDED;
    return connect_process(attachment, err);
}

static void acknowledge(struct attachment *attachment, struct pending_ack ack)
{
    struct stream_frame frame = {STREAM_CONTROL_ACCEPTED, .seq = some_integer(ack.seq)};

    if (ack.is_input) {
        frame.type = STREAM_INPUT_ACCEPTED;
        frame.stdin_offset = some_integer(attachment->input.accepted);
    }
    frames_add(&attachment->sink, &frame);
}

static int take_input(struct attachment *attachment, const struct client_frame *frame,
                      struct error *err)
{
    struct process_stdin *input = &attachment->input;
    struct pending_ack ack = {integer_or(frame->seq, 0), frame->type == CLIENT_INPUT};

    if (process_feed_had_ended(&attachment->feed))
        return GOING_ON;
    if (!ack.is_input)
        process_stdin_queue_end(input);
    else if (process_stdin_queue(input, integer_or(frame->offset, input->next_offset), frame->data,
                                 err) < 0)
        return error_pass(err);
    buffer_append(&attachment->pending_acks, bytes_of(&ack, sizeof(ack)));
    return GOING_ON;
}

/* A signal or a resize that fails harms neither stream, so it is reported and the socket stays
 * open. */
static void take_control(struct attachment *attachment, const struct client_frame *frame)
{
    struct api_request *request = attachment->request;
    bool is_signal = frame->type == CLIENT_SIGNAL;
    const char *process = request->session.process.text;
    struct process_signal_request signalling = {process, frame->signal.value};
    struct process_resize_request resizing = {process, {frame->cols.value, frame->rows.value}};
    struct rpc rpc = is_signal ? rpc_process_signal(&signalling, NULL, NULL)
                               : rpc_process_resize(&resizing, NULL, NULL);
    bool applies = is_signal || (request->session.pty && resizing.size.cols && resizing.size.rows);
    struct error failure;

    if (applies && control_call(request->control, &request->caller, request->session.sandbox.text,
                                rpc, &failure) < 0)
        frames_add_error(&attachment->sink, &failure);
    else if (is_signal || frame->seq.is_set)
        acknowledge(attachment, (struct pending_ack){integer_or(frame->seq, 0)});
}

static int take_frame(struct attachment *attachment, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct client_frame frame = {0};

    if (client_text_read(buffer_bytes(&attachment->message), &arena, client_frame_target(&frame),
                         err) < 0)
        return error_pass(err);
    switch (frame.type) {
    case CLIENT_ATTACH:
        if (integer_or(frame.last_event_id, attachment->after) != attachment->after)
            return bad_value(err, "last_event_id",
                             "came too late; with the token in a header, send Last-Event-ID");
        break;
    case CLIENT_INPUT:
    case CLIENT_CLOSE_STDIN:
        return take_input(attachment, &frame, err);
    case CLIENT_RESIZE:
    case CLIENT_SIGNAL:
        take_control(attachment, &frame);
        break;
    case CLIENT_HEARTBEAT:
        acknowledge(attachment, (struct pending_ack){integer_or(frame.seq, 0)});
        break;
    case CLIENT_CLOSE:
        return CLIENT_CLOSED;
    }
    return GOING_ON;
}

/* *ret_more is whether frames may be waiting that a poll would not show. */
static int take_frames(struct attachment *attachment, bool *ret_more, struct error *err)
{
    int progress = GOING_ON, got = 1;

    for (int i = 0; i < FRAMES_PER_TURN && got && progress == GOING_ON &&
                    process_stdin_has_room(&attachment->input);
         i++) {
        got = websocket_receive(attachment->sink.socket, &attachment->message);
        if (got)
            progress = got < 0 ? CLIENT_CLOSED : take_frame(attachment, err);
    }
    *ret_more = got;
    return progress;
}

static void advance_input(struct attachment *attachment)
{
    struct process_stdin *input = &attachment->input;
    struct pending_ack ack;

    while (input->fd >= 0 && process_stdin_advance(input, &attachment->writer_failure) > 0) {
        memcpy(&ack, attachment->pending_acks.ptr, sizeof(ack));
        buffer_drop_front(&attachment->pending_acks, sizeof(ack));
        acknowledge(attachment, ack);
    }
    if (input->fd < 0 && input->unanswered && attachment->writer_deadline == FOREVER)
        attachment->writer_deadline = deadline_after(WRITER_LOSS_GRACE_MS);
}

static int await_and_relay(struct attachment *attachment, bool more_frames, struct error *err)
{
    struct websocket *socket = attachment->sink.socket;
    bool takes_frames = process_stdin_has_room(&attachment->input);
    bool takes_output = websocket_backlog(socket) < FRAME_BATCH_SIZE;
    int64_t deadline = attachment->writer_deadline == FOREVER ? attachment->next_ping
                                                              : attachment->writer_deadline;
    struct pollfd watched[] = {{takes_output ? attachment->feed.fd : -1, POLLIN},
                               {attachment->request->server->stop_fd, POLLIN},
                               websocket_watch(socket, takes_frames),
                               process_stdin_watch(&attachment->input)};

    (void)poll(watched, COUNT_OF(watched),
               more_frames && takes_frames ? 0 : deadline_left(deadline));
    if (watched[1].revents)
        return frames_refuse_shutdown(err);
    if (watched[2].revents & ~POLLOUT && !(watched[2].events & POLLIN))
        return CLIENT_CLOSED;
    if (!watched[0].revents)
        return GOING_ON;
    /* What the guest has taken is acknowledged ahead of the exit that it may have caused. */
    advance_input(attachment);
    int ended = frames_relay(&attachment->sink, &attachment->feed, err);
    return ended > 0 ? PROCESS_ENDED : ended;
}

static int relay_until_end(struct attachment *attachment, struct error *err)
{
    struct websocket *socket = attachment->sink.socket;
    bool more_frames;
    int progress;

    frames_add_greeting(&attachment->sink, attachment->request->session.id.text, &attachment->feed,
                        attachment->input.accepted);
    attachment->next_ping = deadline_after(HEARTBEAT_MS);
    while ((progress = take_frames(attachment, &more_frames, err)) == GOING_ON) {
        advance_input(attachment);
        if (!deadline_left(attachment->writer_deadline)) {
            *err = attachment->writer_failure;
            return error_pass(err);
        }
        if (!deadline_left(attachment->next_ping)) {
            websocket_queue_ping(socket);
            attachment->next_ping = deadline_after(HEARTBEAT_MS);
        }
        if (websocket_flush(socket) < 0)
            return CLIENT_CLOSED;
        if ((progress = await_and_relay(attachment, more_frames, err)) != GOING_ON)
            break;
    }
    return progress;
}

static enum websocket_status add_last_frames(struct attachment *attachment, int progress,
                                             const struct error *failure)
{
    if (progress >= 0) {
        frames_add_closed(&attachment->sink,
                          progress == PROCESS_ENDED ? "backend_closed" : "client_closed");
        return WEBSOCKET_NORMAL;
    }
    frames_add_error(&attachment->sink, failure);
    frames_add_closed(&attachment->sink, "error");

    int status = native_classify(failure).status;
    if (status == 503 || error_is(failure, REASON_SANDBOX_NOT_RUNNING))
        return WEBSOCKET_SERVICE_RESTART;
    return status < 500 ? WEBSOCKET_POLICY_VIOLATION : WEBSOCKET_INTERNAL_ERROR;
}

/* With the token in a header, whatever can fail does so before the upgrade, as an HTTP error. */
static int upgrade(struct attachment *attachment, struct error *err)
{
    struct api_request *request = attachment->request;
    auto_buffer struct buffer subprotocol = {0};
    struct error refusal;

    if (websocket_check(request->http->head, &refusal) < 0)
        return error_refuse(err, EINVAL, REASON_BAD_REQUEST, "%s", refusal.text);
    if (!request->authorized && request->server->unidentified >= UNIDENTIFIED_LIMIT)
        return error_refuse(err, EAGAIN, REASON_TOO_MANY,
                            "too many sockets have yet to send a token; send yours in a header");
    if (frames_last_event_id(request, &attachment->after, err) < 0 ||
        (request->authorized && connect_process(attachment, err) < 0))
        return error_pass(err);

    bool has_subprotocol = native_token_subprotocol(request->http->head, &subprotocol);
    return websocket_accept(request->http, has_subprotocol ? buffer_text(&subprotocol) : NULL,
                            CLIENT_FRAME_LIMIT, &attachment->sink.socket, err);
}

static int attach_to_session(struct api_request *request, struct error *err)
{
    struct attachment attachment = {.request = request,
                                    .sink = {request},
                                    .feed = PROCESS_FEED_CLOSED,
                                    .input = PROCESS_STDIN_CLOSED,
                                    .writer_deadline = FOREVER};
    enum websocket_status status = WEBSOCKET_NORMAL;

    if (request->session.port)
        return native_tunnel(request, NULL, err);

    int result = upgrade(&attachment, err);
    if (result >= 0) {
        int progress = request->authorized ? GOING_ON : identify(&attachment, err);
        if (progress == GOING_ON)
            progress = relay_until_end(&attachment, err);
        if (progress == CLIENT_CLOSED)
            process_stdin_deliver(&attachment.input);
        if (progress != TUNNEL_ENDED)
            status = add_last_frames(&attachment, progress, err);
    }
    /* The keeper's connections close first, so that a client that has seen the end can attach again
     * and become the writer. */
    process_stdin_hang_up(&attachment.input);
    process_feed_close(&attachment.feed);
    if (attachment.sink.socket)
        websocket_close(attachment.sink.socket, status);
    buffer_free(&attachment.sink.message);
    buffer_free(&attachment.message);
    buffer_free(&attachment.pending_acks);
    return result;
}

const struct route native_attach_routes[] = {
    {"GET", SESSION "/attach", attach_to_session, .access = ACCESS_ATTACH_TOKEN_OR_LATER},
    {NULL},
};
