#include "lib/http/proxy.h"

#include <poll.h>
#include <strings.h>

#include "lib/http/relay.h"
#include "protocol/reasons.h"

#define INTERIM_LIMIT 16

struct proxy {
    struct http_exchange *exchange;
    const struct proxy_plan *plan;
    struct http_connection server;
    struct http_parser *parser;
    struct buffer unsent;
    bool has_sent_all; /* or the server takes no more */
    bool has_read_all;
    bool offers_upgrade;
    int interim_count;
};

static void proxy_free(struct proxy *proxy)
{
    buffer_free(&proxy->server.input);
    buffer_free(&proxy->unsent);
    http_parser_free(proxy->parser);
}

bool proxy_is_hop_field(const struct http_head *head, const char *name)
{
    static const char *const names[] = {
        "Connection", "Keep-Alive", "Proxy-Connection", "Proxy-Authorization", "Transfer-Encoding",
        "TE",         "Trailer",    "Upgrade",          "Content-Length",      "Expect",
        "Host",       "Date",       "HTTP2-Settings"};

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcasecmp(name, names[i]) == 0)
            return true;
    }
    return http_field_has(head, "Connection", name);
}

static void compose_request(struct proxy *proxy)
{
    const struct http_head *head = proxy->exchange->head;
    struct buffer *out = &proxy->unsent;

    /* Any other protocol, HTTP/2 above all, would carry later requests past the caller's checks. */
    proxy->offers_upgrade = http_field_has(head, "Connection", "upgrade") &&
                            http_field_has(head, "Upgrade", "websocket") && !head->body_length;
    buffer_printf(out, "%s %s HTTP/1.1\r\n", head->method, proxy->plan->target);
    buffer_append(out, proxy->plan->fields);
    if (head->body_length < 0)
        buffer_printf(out, "Transfer-Encoding: chunked\r\n");
    else if (http_field(head, "Content-Length"))
        buffer_printf(out, "Content-Length: %lld\r\n", (long long)head->body_length);
    buffer_printf(out, proxy->offers_upgrade ? "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
                                             : "Connection: close\r\n\r\n");
}

/* Each of these steps returns 1 if it moved any bytes. */
static int read_request(struct proxy *proxy, struct error *err)
{
    bool is_chunked = proxy->exchange->head->body_length < 0;
    struct bytes piece;

    if (proxy->has_read_all || proxy->has_sent_all || proxy->unsent.len)
        return 0;
    if (http_poll_body(proxy->exchange, &piece, err) < 0)
        return err->code == ETIMEDOUT ? 0
                                      : error_refuse(err, EINVAL, REASON_BAD_REQUEST, "%s",
                                                     "the request's body is malformed or cut");
    if (is_chunked)
        buffer_printf(&proxy->unsent, "%zx\r\n", piece.len);
    buffer_append(&proxy->unsent, piece);
    if (is_chunked)
        buffer_printf(&proxy->unsent, "\r\n");
    proxy->has_read_all = !piece.len;
    return 1;
}

static int send_request(struct proxy *proxy)
{
    struct transport *server = &proxy->server.transport;

    if (!proxy->unsent.len)
        return 0;
    ssize_t put = server->write(server, &(struct iovec){proxy->unsent.ptr, proxy->unsent.len}, 1);
    if (put == -EAGAIN)
        return 0;
    buffer_drop_front(&proxy->unsent, put < 0 ? proxy->unsent.len : (size_t)put);
    proxy->has_sent_all = put < 0;
    return 1;
}

static int blame_server(const char *fault, struct error *err)
{
    return error_refuse(err, EPROTO, REASON_BAD_GATEWAY, "the server in the sandbox %s", fault);
}

static int switch_protocols(struct proxy *proxy, struct error *err)
{
    struct http_connection *client = proxy->exchange->connection;

    if (!proxy->offers_upgrade)
        return blame_server("switched protocols unasked", err);
    proxy->plan->pass_fields(proxy->plan->context, proxy->exchange,
                             http_parser_head(proxy->parser));
    if (http_switch_protocols(proxy->exchange, "websocket", err) < 0)
        return error_pass(err);
    transport_relay((struct relay_end){&client->transport, client->unread},
                    (struct relay_end){&proxy->server.transport, proxy->server.unread});
    return 1;
}

static void begin_reply(struct proxy *proxy, const struct http_head *reply)
{
    struct http_exchange *exchange = proxy->exchange;
    const char *stated = http_field(reply, "Content-Length");
    int64_t length = reply->body_length;

    if ((exchange->omits_body || reply->status == 204 || reply->status == 304) &&
        (!stated || !text_to_integer(stated, 0, INT64_MAX, &length)))
        length = 0;
    proxy->plan->pass_fields(proxy->plan->context, exchange, reply);
    http_stream_begin(exchange, reply->status, NULL, length);
}

static int read_reply(struct proxy *proxy, struct error *err)
{
    struct http_exchange *exchange = proxy->exchange;
    auto_buffer struct buffer body = {0};
    ssize_t got = http_connection_fill(&proxy->server, 0);

    if (got == -ETIMEDOUT)
        return 0;
    if (got <= 0) {
        if (exchange->reply_stage == REPLY_NONE || !http_parser_finish(proxy->parser))
            return blame_server("closed the connection before its reply was whole", err);
        return http_stream_end(exchange, err) < 0 ? error_pass(err) : 1;
    }
    int stage = http_parser_feed(proxy->parser, &proxy->server.unread, &body, err);
    if (stage < 0)
        return blame_server("did not answer in HTTP/1", err);
    if (stage == HTTP_IN_HEAD)
        return 1;

    const struct http_head *reply = http_parser_head(proxy->parser);
    if (reply->status == 101)
        return switch_protocols(proxy, err);
    if (reply->status < 200) {
        http_parser_free(proxy->parser);
        proxy->parser = http_parser_new_response(exchange->omits_body);
        return ++proxy->interim_count > INTERIM_LIMIT ? blame_server("gave no final reply", err)
                                                      : 1;
    }
    if (exchange->reply_stage == REPLY_NONE)
        begin_reply(proxy, reply);
    buffer_append(&exchange->output, buffer_bytes(&body));
    return (stage == HTTP_COMPLETE ? http_stream_end(exchange, err)
                                   : http_stream_flush(exchange, bytes_of(NULL, 0), err)) < 0
               ? error_pass(err)
               : 1;
}

static int await_either(const struct proxy *proxy, struct error *err)
{
    bool wants_body = !proxy->has_read_all && !proxy->has_sent_all && !proxy->unsent.len;
    struct pollfd watched[] = {
        {proxy->server.transport.fd, (short)(POLLIN | (proxy->unsent.len ? POLLOUT : 0))},
        {http_client_fd(proxy->exchange), wants_body ? POLLIN : POLLRDHUP},
    };

    if (poll(watched, COUNT_OF(watched), wants_body ? HTTP_STALL_TIMEOUT_MS : FOREVER) == 0)
        return error_refuse(err, ETIMEDOUT, REASON_REQUEST_TIMEOUT,
                            "the rest of the body never came");
    if (!wants_body && watched[1].revents)
        return error_refuse(err, ECONNRESET, REASON_BAD_REQUEST, "the client has left");
    return 0;
}

int proxy_exchange(struct http_exchange *exchange, int server, const struct proxy_plan *plan,
                   struct error *err)
{
    __attribute__((cleanup(proxy_free))) struct proxy proxy = {
        exchange,
        plan,
        {transport_of_socket(server)},
        http_parser_new_response(exchange->omits_body)};

    compose_request(&proxy);
    while (exchange->reply_stage != REPLY_DONE) {
        int asked = read_request(&proxy, err);
        int sent = asked < 0 ? 0 : send_request(&proxy);
        int answered = asked < 0 ? asked : read_reply(&proxy, err);

        if (answered < 0 || (!asked && !sent && !answered && await_either(&proxy, err) < 0))
            return error_pass(err);
    }
    return 0;
}
