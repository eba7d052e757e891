#include "cli/client/replies.h"

#include <openssl/evp.h>

#define HANDSHAKE_LIMIT (64 * KIB)

/* The control plane lists pairs, and the data plane may use an object. */
static const char *find_detail(const json_t *refusal, const char *key)
{
    const json_t *details = json_object_get(refusal, "details");

    for (size_t i = 0; i < json_array_size(details); i++) {
        const json_t *pair = json_array_get(details, i);
        if (text_equal(json_get_text(pair, "key", NULL), key))
            return json_get_text(pair, "value", NULL);
    }
    return json_get_text(details, key, NULL);
}

int refusal_to_error(int status, const json_t *refusal, struct error *err)
{
    const char *message = json_get_text(refusal, "message", NULL);
    const char *code = json_get_text(refusal, "code", "");
    const char *reason = find_detail(refusal, "reason");
    const char *state = find_detail(refusal, "state");

    if (!message)
        return error_say(err, status >= 502 && status <= 504 ? EAGAIN : EINVAL,
                         "the server answered with HTTP status %d and no reason", status);
    if (text_equal(reason, "sandbox_not_running") && state && find_detail(refusal, "wake"))
        return error_refuse(err, EINVAL, reason, "the sandbox is %s; `berth %s` makes it run",
                            state, text_starts_with(state, "stopp") ? "start" : "wake");

    /* A full host or a fault rarely mends within seconds, and the user wants to know now. */
    bool lasting = text_equal(code, "capacity_unavailable") || text_equal(code, "internal") ||
                   text_equal(reason, "too_many") || text_equal(reason, "sandbox_not_running");
    int number = json_get_flag(refusal, "retryable", false) && !lasting ? EAGAIN
                 : status == 404                                        ? ENOENT
                 : status == 401 || text_equal(code, "invalid_token")   ? EACCES
                                                                        : EINVAL;
    return error_refuse(err, number, reason ? reason : code, "%s", message);
}

int reply_to_error(int status, struct bytes body, struct error *err)
{
    auto_json json_t *reply = NULL;

    (void)json_parse(body, &reply, err);
    const json_t *nested = json_object_get(reply, "error");
    return refusal_to_error(status, nested ? nested : reply, err);
}

/* Takes what comes before the separator, and the separator. */
static bool take_until(struct bytes *in, const char *separator, struct bytes *ret)
{
    const uint8_t *at = in->len ? memmem(in->ptr, in->len, separator, strlen(separator)) : NULL;
    struct bytes skipped;

    return at && bytes_take(in, at - in->ptr, ret) && bytes_take(in, strlen(separator), &skipped);
}

/* Only what is unfinished is bounded here: any number of frames may come along with a 101. */
static int await_more(struct bytes answer, struct error *err)
{
    return answer.len > HANDSHAKE_LIMIT
               ? error_say(err, EPROTO, "the server's answer to an attach is too large")
               : 0;
}

int handshake_parse(struct bytes answer, const char *accept_key, struct error *err)
{
    static const char length_header[] = "\r\nContent-Length:";
    struct bytes body = answer;
    struct bytes head;

    if (!take_until(&body, "\r\n\r\n", &head))
        return await_more(answer, err);

    auto_free char *text = bytes_to_text(head);
    if (!text_starts_with(text, "HTTP/1.") || strlen(text) < strlen("HTTP/1.1 101"))
        return error_say(err, EPROTO, "the server's answer to an attach is not HTTP");
    int status = (int)strtol(text + strlen("HTTP/1.1"), NULL, 10);
    if (status == 101)
        return strstr(text, accept_key) ? (int)(answer.len - body.len)
                                        : error_say(err, EPROTO, "the WebSocket key is wrong");

    const char *length = strcasestr(text, length_header);
    if (length && body.len < strtoull(length + strlen(length_header), NULL, 10))
        return await_more(answer, err);
    return reply_to_error(status, body, err);
}

static bool take_prefix(struct bytes *in, const char *prefix)
{
    struct bytes taken;

    return in->len >= strlen(prefix) && memcmp(in->ptr, prefix, strlen(prefix)) == 0 &&
           bytes_take(in, strlen(prefix), &taken);
}

int event_take(struct bytes *in, json_t **ret_frame, struct error *err)
{
    struct bytes rest = *in;
    struct bytes data = {0};
    struct bytes line;
    int64_t id = -1;

    while (take_until(&rest, "\n", &line)) {
        line.len -= line.len && line.ptr[line.len - 1] == '\r';
        if (line.len == 0) {
            *in = rest;
            if (!data.ptr)
                continue;
            if (json_parse(data, ret_frame, err) < 0)
                return error_wrap(err, "read an event");
            if (id >= 0)
                (void)json_object_set_new(*ret_frame, "id", json_integer(id));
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
    return in->len > FRAME_LIMIT ? error_say(err, EPROTO, "an event is too large") : 0;
}
