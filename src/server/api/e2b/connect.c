#include "server/api/e2b/connect.h"

#include <poll.h>

#define LAST_FRAME 2
#define KEEPALIVE_MS 30000

int connect_read_request(struct api_request *request, size_t limit, struct error *err)
{
    auto_buffer struct buffer body = {0};
    uint64_t flags, length;
    struct bytes message;

    if (http_read_whole_body(request->http, limit, &body, err) < 0)
        return error_refuse(err, EINVAL, REASON_BAD_REQUEST,
                            "the request is cut short, or too large");

    struct bytes rest = buffer_bytes(&body);
    if (!bytes_take_integer(&rest, 1, &flags) || flags || !bytes_take_integer(&rest, 4, &length) ||
        !bytes_take(&rest, length, &message))
        return error_refuse(err, EINVAL, REASON_BAD_REQUEST,
                            "send one frame of JSON, uncompressed");
    return client_body_parse(message, &request->body, err);
}

bool connect_is_about_sandbox(const struct error *failure)
{
    return error_is(failure, REASON_SANDBOX_NOT_FOUND) ||
           error_is(failure, REASON_SANDBOX_NOT_RUNNING) || error_is(failure, REASON_DISCONNECTED);
}

/* Gives Connect's error, which borrows the failure's text, and the status that goes with it. */
static struct connect_error view_failure(const struct error *failure, int *ret_status)
{
    static const struct {
        int status;
        const char *code;
    } codes[] = {{400, "invalid_argument"},   {401, "unauthenticated"}, {403, "permission_denied"},
                 {404, "not_found"},          {409, "already_exists"},  {504, "deadline_exceeded"},
                 {429, "resource_exhausted"}, {503, "unavailable"},     {500, "internal"}};
    int status = e2b_status(failure);
    size_t index = 0;

    status = error_is(failure, REASON_UNKNOWN_USER)             ? 401
             : error_is(failure, REASON_TIMED_OUT)              ? 504
             : error_is(failure, REASON_COMMAND_NOT_FOUND)      ? 400
             : error_is(failure, REASON_COMMAND_NOT_EXECUTABLE) ? 400
             : status == 409 && failure->code != EEXIST         ? 400
             : status == 507                                    ? 429
                                                                : status;
    while (index + 1 < COUNT_OF(codes) && codes[index].status != status)
        index++;
    *ret_status = codes[index].status;
    return (struct connect_error){codes[index].code, failure->text};
}

void connect_report(struct api_request *request, const struct error *failure)
{
    int status;
    struct connect_error error = view_failure(failure, &status);

    (void)reply_message(request, status, connect_error_message(&error));
}

static void add_frame(struct api_request *request, int flags, struct message message)
{
    struct http_exchange *http = request->http;
    auto_buffer struct buffer text = {0};

    if (http->reply_stage == REPLY_NONE) {
        http->stall_timeout_ms = FOREVER;
        http_stream_begin(http, 200, "application/connect+json", HTTP_UNKNOWN_LENGTH);
    }
    message_encode(message, ENCODE_COMPACT, &text);
    buffer_append_integer(&http->output, 1, flags);
    buffer_append_integer(&http->output, 4, text.len);
    buffer_append(&http->output, buffer_bytes(&text));
}

int connect_send(struct api_request *request, struct message message, struct error *err)
{
    add_frame(request, 0, message);
    return http_stream_flush(request->http, bytes_of(NULL, 0), err);
}

int connect_end(struct api_request *request, const struct error *failure, struct error *err)
{
    struct connect_error error = {0};
    struct connect_trailer trailer = {failure ? &error : NULL};
    int status;

    if (failure && connect_is_about_sandbox(failure))
        return 0;
    if (failure)
        error = view_failure(failure, &status);
    add_frame(request, LAST_FRAME, connect_trailer_message(&trailer));
    return http_stream_end(request->http, err);
}

int connect_await(struct api_request *request, int fd, struct message keepalive, struct error *err)
{
    for (;;) {
        struct pollfd watched[] = {{fd, POLLIN},
                                   {http_client_fd(request->http), POLLRDHUP},
                                   {request->server->stop_fd, POLLIN}};

        (void)poll(watched, COUNT_OF(watched), KEEPALIVE_MS);
        if (watched[1].revents || watched[2].revents)
            return 0;
        if (watched[0].revents)
            return 1;
        if (connect_send(request, keepalive, err) < 0)
            return 0;
    }
}
