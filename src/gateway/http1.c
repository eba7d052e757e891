/* An HTTP/1 session, with one exchange at a time. It writes each head and frames each body anew, so
 * the upstream never gets bytes that it could parse differently from the gateway. */
#include <strings.h>

#include "gateway/session.h"
#include "lib/http/parser.h"

#define SWITCHING_PROTOCOLS 101

/* One direction of the exchange. */
struct flow {
    struct http_parser *parser;
    bool has_head;
    bool head_sent;
    bool end_sent;
    bool is_chunked;
};

struct http1 {
    struct session session;
    struct exchange exchange;
    struct flow request;
    struct flow response;
    struct buffer unread; /* from the guest, after the request in progress */
    bool is_http_1_0;
    bool closes;
    bool is_websocket;
    bool guest_ended;
};

static void begin_next(struct http1 *http)
{
    exchange_finish(&http->exchange);
    http_parser_free(http->request.parser);
    http_parser_free(http->response.parser);
    http->request = http->response = (struct flow){0};
}

static void copy_fields(const struct http_head *head, struct http_message *into)
{
    for (size_t i = 0; i < head->field_count; i++)
        http_message_add(into, bytes_of_text(head->fields[i].name),
                         bytes_of_text(head->fields[i].value));
}

/* Any other list of codings can be read in two ways. */
static bool has_plain_framing(const struct http_message *head)
{
    const char *coding = http_message_get(head, "transfer-encoding");

    return http_message_count(head, "transfer-encoding") +
                   http_message_count(head, "content-length") <=
               1 &&
           (!coding || strcasecmp(coding, "chunked") == 0);
}

static void write_fields(const struct http_message *head, struct buffer *out)
{
    for (size_t i = 0; i < head->count; i++)
        buffer_printf(out, "%s: %s\r\n", head->fields[i].name, head->fields[i].value);
    buffer_printf(out, "\r\n");
}

static void write_response_head(const struct http_message *head, struct buffer *out)
{
    buffer_printf(out, "HTTP/1.1 %03d %s\r\n", head->status, head->reason ? head->reason : "");
    write_fields(head, out);
}

static void write_body(struct flow *flow, struct buffer *body, bool has_ended, struct buffer *out)
{
    if (body->len && flow->is_chunked)
        buffer_printf(out, "%zx\r\n", body->len);
    buffer_append(out, buffer_bytes(body));
    if (flow->is_chunked)
        buffer_printf(out, "%s%s", body->len ? "\r\n" : "",
                      has_ended && !flow->end_sent ? "0\r\n\r\n" : "");
    flow->end_sent = has_ended;
    body->len = 0;
}

static void send_request(struct http1 *http)
{
    struct exchange *exchange = &http->exchange;
    struct buffer *out = &http->session.out[SIDE_UPSTREAM];

    if (!exchange->request_ready || exchange->is_local)
        return;
    if (!http->request.head_sent) {
        buffer_printf(out, "%s %s HTTP/1.%d\r\n", exchange->request.method,
                      exchange->request.target, !http->is_http_1_0);
        write_fields(&exchange->request, out);
        http->request.head_sent = true;
    }
    write_body(&http->request, &exchange->upload, exchange->request_ended, out);
}

static bool has_body(const struct exchange *exchange)
{
    int status = exchange->response.status;

    return status != 204 && status != 304 && !text_equal(exchange->request.method, "HEAD");
}

static void send_response(struct http1 *http)
{
    struct exchange *exchange = &http->exchange;
    struct http_message *head = &exchange->response;
    struct buffer *out = &http->session.out[SIDE_GUEST];

    if (!exchange->response_ready)
        return;
    if (!http->response.head_sent) {
        bool is_unsized =
            has_body(exchange) && !http->is_websocket && !http_message_get(head, "content-length");

        http->response.is_chunked = is_unsized && !http->is_http_1_0;
        http->closes |= exchange->is_local;
        if (http->response.is_chunked && !http_message_get(head, "transfer-encoding"))
            http_message_set(head, "Transfer-Encoding", "chunked");
        if (is_unsized && http->is_http_1_0)
            http_message_remove(head, "transfer-encoding");
        if (http->closes && !http->is_websocket)
            http_message_set(head, "Connection", "close");
        write_response_head(head, out);
        http->response.head_sent = true;
    }
    write_body(&http->response, &exchange->download, exchange->response_ended, out);
    if (!exchange->response_ended)
        return;
    /* After an early answer, the two ends may disagree on whether the body is still to come. */
    if (http->closes || !exchange->request_ended)
        http->session.state = SESSION_DONE;
    begin_next(http);
}

static void fail(struct http1 *http, const char *why)
{
    if (!exchange_fail(&http->exchange, why))
        http->session.state = SESSION_BROKEN;
}

static void reject(struct http1 *http, const char *why)
{
    if (http->exchange.response_ready)
        http->session.state = SESSION_BROKEN;
    else
        exchange_reject(&http->exchange, http->session.proxy, why);
}

static void take_request_head(struct http1 *http, const struct http_head *head)
{
    struct http_message *request = &http->exchange.request;

    request->method = text_copy(head->method);
    request->target = text_copy(head->target);
    copy_fields(head, request);
    http->is_http_1_0 = head->is_http_1_0;
    http->closes = !head->keep_alive;
    http->request.has_head = true;
    http->request.is_chunked = head->body_length < 0;
    if (!has_plain_framing(request) || (head->is_http_1_0 && http->request.is_chunked) ||
        (http_message_get(request, "upgrade") && head->body_length &&
         strcasecmp(http_message_get(request, "upgrade"), "websocket") == 0))
        reject(http, "the length of its body can be read in two ways");
    else
        exchange_begin(&http->exchange, http->session.proxy);
}

static void read_request(struct http1 *http)
{
    struct bytes input = buffer_bytes(&http->unread);
    auto_buffer struct buffer body = {0};
    struct error err;

    if (!http->request.parser)
        http->request.parser = http_parser_new();
    int stage = http_parser_feed(http->request.parser, &input, &body, &err);
    buffer_drop_front(&http->unread, http->unread.len - input.len);
    if (stage < 0) {
        reject(http, err.text);
        return;
    }
    if (stage != HTTP_IN_HEAD && !http->request.has_head)
        take_request_head(http, http_parser_head(http->request.parser));
    if (body.len)
        exchange_request_data(&http->exchange, buffer_bytes(&body));
    if (stage == HTTP_COMPLETE)
        exchange_request_end(&http->exchange);
}

static void advance(struct session *session)
{
    struct http1 *http = (struct http1 *)session;

    while (session->state == SESSION_OPEN) {
        send_request(http);
        send_response(http);
        if (session->state != SESSION_OPEN || !http->unread.len ||
            (http->exchange.request_ended && !http->is_websocket))
            break;
        if (!http->is_websocket) {
            read_request(http);
            continue;
        }
        http->exchange.sent += (int64_t)http->unread.len;
        buffer_append(&session->out[SIDE_UPSTREAM], buffer_bytes(&http->unread));
        http->unread.len = 0;
    }
    if (http->guest_ended && session->state == SESSION_OPEN &&
        (http->is_websocket || !http->exchange.request_ended))
        session->state =
            http->request.has_head && !http->is_websocket ? SESSION_BROKEN : SESSION_DONE;
    session->is_blocked[SIDE_GUEST] = http->unread.len > SESSION_BACKLOG;
}

static int take_response_head(struct http1 *http, const struct http_head *head, struct error *err)
{
    struct exchange *exchange = &http->exchange;
    struct http_message *response = &exchange->response;

    response->status = head->status;
    response->reason = text_copy(head->target);
    copy_fields(head, response);
    http->is_websocket = head->status == SWITCHING_PROTOCOLS && exchange->request_ended &&
                         http_message_get(&exchange->request, "upgrade");
    if (!has_plain_framing(response) || head->status < 100 ||
        (head->status == SWITCHING_PROTOCOLS && !http->is_websocket))
        return error_say(err, EBADMSG,
                         "the server's answer has a framing or a protocol that was not asked for");
    if (head->status < 200 && !http->is_websocket) {
        exchange_mask_head(exchange, response);
        write_response_head(response, &http->session.out[SIDE_GUEST]);
        http_message_free(response);
        http_parser_free(take_pointer(http->response.parser));
        return 0;
    }
    http->closes |= !head->keep_alive;
    http->response.has_head = true;
    exchange_response_head(exchange, has_body(exchange));
    return 0;
}

static int read_response(struct http1 *http, struct bytes *input, struct error *err)
{
    struct exchange *exchange = &http->exchange;
    auto_buffer struct buffer body = {0};
    struct bytes frames;

    if (http->is_websocket)
        return bytes_take(input, input->len, &frames)
                   ? exchange_response_data(exchange, frames, err)
                   : 0;
    if (!http->response.parser)
        http->response.parser =
            http_parser_new_response(text_equal(exchange->request.method, "HEAD"));
    int stage = http_parser_feed(http->response.parser, input, &body, err);
    if (stage < 0 || (stage != HTTP_IN_HEAD && !http->response.has_head &&
                      take_response_head(http, http_parser_head(http->response.parser), err) < 0))
        return error_pass(err);
    if (!http->response.has_head || http->is_websocket)
        return 0;
    if (exchange_response_data(exchange, buffer_bytes(&body), err) < 0)
        return error_pass(err);
    return stage == HTTP_COMPLETE ? exchange_response_end(exchange, err) : 0;
}

static bool awaits_response(const struct http1 *http)
{
    return http->request.head_sent && !http->exchange.response_ended;
}

static void feed(struct session *session, enum side from, struct bytes input)
{
    struct http1 *http = (struct http1 *)session;
    struct error err;

    if (from == SIDE_GUEST)
        buffer_append(&http->unread, input);
    while (from == SIDE_UPSTREAM && input.len && session->state == SESSION_OPEN) {
        /* Bytes that answer no request could pass for the answer to the next one, so the connection
         * ends. */
        if (!awaits_response(http)) {
            http->closes = true;
            session->state = http->exchange.response_ready ? SESSION_OPEN : SESSION_DONE;
            break;
        }
        if (read_response(http, &input, &err) < 0)
            fail(http, err.text);
    }
    advance(session);
}

static void end(struct session *session, enum side from)
{
    struct http1 *http = (struct http1 *)session;
    struct error err;

    http->guest_ended |= from == SIDE_GUEST;
    if (from == SIDE_UPSTREAM && session->state == SESSION_OPEN) {
        http->closes = true;
        /* If no byte of an answer has come, closing cleanly makes the client retry on a new
         * connection. */
        if (!awaits_response(http) || !http->response.parser)
            session->state = SESSION_DONE;
        else if (!http->is_websocket && !http_parser_finish(http->response.parser))
            fail(http, "the server closed the connection in mid-answer");
        else if (exchange_response_end(&http->exchange, &err) < 0)
            fail(http, err.text);
    }
    advance(session);
}

static void release(struct session *session)
{
    struct http1 *http = (struct http1 *)session;

    begin_next(http);
    buffer_free(&http->unread);
    buffer_free(&session->out[SIDE_GUEST]);
    buffer_free(&session->out[SIDE_UPSTREAM]);
    free(http);
}

struct session *http1_session_new(struct proxy *proxy)
{
    struct http1 *http = alloc_zeroed(sizeof(*http));

    http->session =
        (struct session){proxy, .feed = feed, .end = end, .advance = advance, .free = release};
    return &http->session;
}
