#include "cli/client/replies.h"

#include "lib/http/reply_head.h"
#include "protocol/cli/replies.h"
#include "protocol/reasons.h"

#define HANDSHAKE_LIMIT (64 * KIB)

static int refusal_to_error(int status, const struct error_view *refusal, struct error *err)
{
    const char *code = refusal->code, *reason = refusal->details.reason;
    const char *state = refusal->details.state;
    bool is_not_running = text_equal(reason, REASON_SANDBOX_NOT_RUNNING);

    if (!refusal->message)
        return error_say(err, status >= 502 && status <= 504 ? EAGAIN : EINVAL,
                         "the server answered with HTTP status %d and no reason", status);
    if (is_not_running && state && refusal->details.wake)
        return error_refuse(err, EINVAL, reason, "the sandbox is %s; `berth %s` makes it run",
                            state, text_starts_with(state, "stopp") ? "start" : "wake");

    /* These are not retried even if the server allows it. A full host or a fault rarely mends
     * within seconds, and the user wants to know now. */
    bool lasting = text_equal(code, "capacity_unavailable") || text_equal(code, "internal") ||
                   text_equal(reason, REASON_TOO_MANY) || is_not_running;
    int number = refusal->retryable && !lasting                       ? EAGAIN
                 : status == 404                                      ? ENOENT
                 : status == 401 || text_equal(code, "invalid_token") ? EACCES
                                                                      : EINVAL;
    return error_refuse(err, number, reason ? reason : code, "%s", refusal->message);
}

int reply_to_error(int status, struct bytes body, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct error_view refusal = error_reply_read(body, &arena);

    return refusal_to_error(status, &refusal, err);
}

int stream_error(const char *code, const char *message, struct optional_flag retryable,
                 const struct error_details *details, struct error *err)
{
    struct error_view refusal = {code ? code : "", message, .retryable = flag_or(retryable, false)};

    if (details)
        refusal.details = *details;
    return refusal_to_error(0, &refusal, err);
}

/* Only an unfinished answer is bounded, since any number of frames may follow a 101 at once. */
static int await_more(struct bytes answer, struct error *err)
{
    return answer.len > HANDSHAKE_LIMIT
               ? error_say(err, EPROTO, "the server's answer to an attach is too large")
               : 0;
}

int handshake_parse(struct bytes answer, const char *accept_key, struct error *err)
{
    struct bytes body = answer;
    struct reply_head head;
    int taken = reply_head_take(&body, &head);

    if (taken < 0)
        return error_say(err, EPROTO, "the server's answer to an attach is not HTTP");
    if (!taken || (head.status != 101 && (int64_t)body.len < head.content_length))
        return await_more(answer, err);
    if (head.status != 101)
        return reply_to_error(head.status, body, err);
    if (!memmem(head.text.ptr, head.text.len, accept_key, strlen(accept_key)))
        return error_say(err, EPROTO, "the WebSocket key is wrong");
    return (int)head.text.len;
}

/* Takes a whole line, and gives it without its end. */
static bool take_line(struct bytes *in, struct bytes *ret)
{
    const uint8_t *end = in->len ? memchr(in->ptr, '\n', in->len) : NULL;

    if (!end || !bytes_take(in, end - in->ptr + 1, ret))
        return false;
    ret->len -= ret->len > 1 && end[-1] == '\r' ? 2 : 1;
    return true;
}

static bool take_prefix(struct bytes *in, const char *prefix)
{
    struct bytes taken;

    return in->len >= strlen(prefix) && memcmp(in->ptr, prefix, strlen(prefix)) == 0 &&
           bytes_take(in, strlen(prefix), &taken);
}

int event_take(struct bytes *in, struct server_event *ret, struct error *err)
{
    struct bytes rest = *in;
    struct bytes data = {0};
    struct bytes line;
    int64_t id = -1;

    while (take_line(&rest, &line)) {
        if (line.len == 0) {
            *in = rest;
            if (!data.ptr)
                continue;
            *ret = (struct server_event){data, id};
            return 1;
        }
        if (take_prefix(&line, "data:")) {
            data = line;
        } else if (take_prefix(&line, "id: ") || take_prefix(&line, "id:")) {
            auto_free char *text = bytes_to_text(line);
            if (!text_to_integer(text, 0, INT64_MAX, &id))
                return error_say(err, EPROTO, "an event's id is not a number");
        }
    }
    return in->len > SERVER_FRAME_LIMIT ? error_say(err, EPROTO, "an event is too large") : 0;
}

int event_decode(struct server_event event, struct arena *arena, struct message ret,
                 struct error *err)
{
    return object_or_list_decode(event.data, arena, ret, err) < 0 ? error_wrap(err, "read an event")
                                                                  : 0;
}

int event_to_frame(struct server_event event, struct arena *arena, struct stream_frame *ret,
                   struct error *err)
{
    if (event_decode(event, arena, stream_frame_target(ret), err) < 0)
        return error_pass(err);
    if (event.id >= 0)
        ret->id = some_integer(event.id);
    return 0;
}

int events_feed(struct buffer *unread, struct bytes piece, event_handler *handle, void *context,
                struct error *err)
{
    struct server_event event;
    int taken;

    buffer_append(unread, piece);

    struct bytes rest = buffer_bytes(unread);
    while ((taken = event_take(&rest, &event, err)) > 0) {
        if (handle(context, event, err) < 0)
            return error_pass(err);
    }
    buffer_drop_front(unread, unread->len - rest.len);
    return taken;
}
