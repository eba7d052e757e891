#include "lib/http/exchange.h"

#define FIRST_READ_SIZE (4 * KIB)
#define BULK_READ_SIZE (128 * KIB)
#define LINGER_TIMEOUT_MS (30 * 1000)
#define LINGER_SILENCE_MS 2000

ssize_t http_connection_fill(struct http_connection *connection, int64_t deadline)
{
    struct buffer *input = &connection->input;
    /* Most connections carry only small requests, and never pay for a large buffer. */
    size_t size = input->len >= FIRST_READ_SIZE ? BULK_READ_SIZE : FIRST_READ_SIZE;

    if (connection->unread.len)
        return (ssize_t)connection->unread.len;
    input->len = 0;
    ssize_t got =
        transport_read(&connection->transport, buffer_reserve(input, size), size, deadline);
    buffer_commit(input, got > 0 ? got : 0);
    connection->unread = buffer_bytes(input);
    return got;
}

void http_connection_linger(struct http_connection *connection)
{
    int64_t deadline = deadline_after(LINGER_TIMEOUT_MS);

    connection->transport.close_write(&connection->transport);
    do
        connection->unread.len = 0;
    while (deadline_left(deadline) &&
           http_connection_fill(connection, deadline_after(LINGER_SILENCE_MS)) > 0);
}

static int parse_more(struct http_exchange *exchange, int64_t deadline, struct error *err)
{
    struct http_connection *connection = exchange->connection;
    ssize_t got = http_connection_fill(connection, deadline);

    if (got == -ETIMEDOUT)
        return error_say(err, ETIMEDOUT, "the rest of the request did not arrive in time");
    if (got <= 0)
        return error_say(err, ECONNRESET, "the client left before its request was whole");
    int stage = http_parser_feed(exchange->parser, &connection->unread, &exchange->body, err);
    if (stage < 0)
        return error_pass(err);
    exchange->stage = stage;
    return 0;
}

int http_exchange_begin(struct http_exchange *exchange, struct http_connection *connection,
                        int timeout_ms, struct error *err)
{
    *exchange = (struct http_exchange){.connection = connection,
                                       .parser = http_parser_new(),
                                       .stall_timeout_ms = HTTP_STALL_TIMEOUT_MS};
    const struct http_head *head = exchange->head = http_parser_head(exchange->parser);
    int64_t deadline = deadline_after(timeout_ms);

    if (http_connection_fill(connection, deadline) <= 0)
        return error_say(err, ECONNRESET, "the client sent no request");
    while (exchange->stage == HTTP_IN_HEAD) {
        if (parse_more(exchange, deadline, err) < 0)
            return error_pass(err);
    }
    exchange->omits_body = text_equal(head->method, "HEAD");
    if (http_target_parse(head->target, &exchange->target, err) < 0)
        return error_pass(err);
    exchange->keep_alive = head->keep_alive;
    exchange->owes_continue = !head->is_http_1_0 && http_field_has(head, "Expect", "100-continue");
    return 0;
}

void http_exchange_end(struct http_exchange *exchange)
{
    http_parser_free(exchange->parser);
    http_target_free(&exchange->target);
    buffer_free(&exchange->output);
    buffer_free(&exchange->body);
    buffer_free(&exchange->reply_fields);
    buffer_free(&exchange->reply_head);
}

static int invite_body(struct http_exchange *exchange, struct error *err)
{
    char line[] = "HTTP/1.1 100 Continue\r\n\r\n";
    struct iovec part = {line, sizeof(line) - 1};

    exchange->owes_continue = false;
    if (transport_write(&exchange->connection->transport, &part, 1, exchange->stall_timeout_ms) < 0)
        return error_say(err, ECONNRESET, "the client left before it sent its body");
    return 0;
}

static int read_body(struct http_exchange *exchange, int timeout_ms, struct bytes *ret,
                     struct error *err)
{
    if (exchange->body_handed_out)
        exchange->body.len = 0;
    exchange->body_handed_out = true;

    while (!exchange->body.len && exchange->stage != HTTP_COMPLETE) {
        if (exchange->owes_continue && exchange->reply_stage == REPLY_NONE &&
            invite_body(exchange, err) < 0)
            return error_pass(err);
        if (parse_more(exchange, deadline_after(timeout_ms), err) < 0)
            return error_pass(err);
    }
    *ret = buffer_bytes(&exchange->body);
    return 0;
}

int http_read_body(struct http_exchange *exchange, struct bytes *ret, struct error *err)
{
    return read_body(exchange, exchange->stall_timeout_ms, ret, err);
}

int http_poll_body(struct http_exchange *exchange, struct bytes *ret, struct error *err)
{
    return read_body(exchange, 0, ret, err);
}

int http_read_whole_body(struct http_exchange *exchange, size_t limit, struct buffer *into,
                         struct error *err)
{
    struct bytes piece = {0};

    while (exchange->head->body_length <= (int64_t)limit && into->len <= limit) {
        if (http_read_body(exchange, &piece, err) < 0)
            return error_pass(err);
        if (!piece.len)
            return 0;
        buffer_append(into, piece);
    }
    return error_say(err, EFBIG, "the request's body is larger than %zu bytes", limit);
}
