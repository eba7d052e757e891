#include <stdio.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>

#include "lib/http/exchange.h"

/* llhttp_status_name gives "NOT_FOUND", and aborts on a status that it does not know. */
static const char *status_phrase(int status)
{
    static const struct {
        int status;
        const char *phrase;
    } phrases[] = {
        {101, "Switching Protocols"},
        {200, "OK"},
        {201, "Created"},
        {202, "Accepted"},
        {204, "No Content"},
        {302, "Found"},
        {400, "Bad Request"},
        {401, "Unauthorized"},
        {403, "Forbidden"},
        {404, "Not Found"},
        {405, "Method Not Allowed"},
        {408, "Request Timeout"},
        {409, "Conflict"},
        {412, "Precondition Failed"},
        {413, "Content Too Large"},
        {415, "Unsupported Media Type"},
        {422, "Unprocessable Content"},
        {429, "Too Many Requests"},
        {431, "Request Header Fields Too Large"},
        {500, "Internal Server Error"},
        {502, "Bad Gateway"},
        {503, "Service Unavailable"},
    };

    for (size_t i = 0; i < COUNT_OF(phrases); i++)
        if (phrases[i].status == status)
            return phrases[i].phrase;
    return "";
}

void http_add_field(struct http_exchange *exchange, const char *name, const char *value)
{
    struct buffer *fields = &exchange->reply_fields;
    size_t start = fields->len;

    buffer_printf(fields, "%s: %s\r\n", name, value);
    for (size_t i = start; i < fields->len - 2; i++)
        if (fields->ptr[i] < ' ' || fields->ptr[i] == 0x7f)
            fields->ptr[i] = '?';
}

static void compose_head(struct http_exchange *exchange, int status)
{
    time_t now = time(NULL);
    struct tm parts;
    char date[40];

    (void)strftime(date, sizeof(date), "%a, %d %b %Y %H:%M:%S GMT", gmtime_r(&now, &parts));
    exchange->status = status;
    exchange->replied_at_ns = clock_steady_ns();
    if (exchange->on_reply)
        exchange->on_reply(exchange->context);
    buffer_printf(&exchange->reply_head, "HTTP/1.1 %d %s\r\nDate: %s\r\n%s\r\n", status,
                  status_phrase(status), date, buffer_text(&exchange->reply_fields));
    exchange->reply_stage = REPLY_STREAMING;
}

void http_stream_begin(struct http_exchange *exchange, int status, const char *type, int64_t length)
{
    /* The next request would start somewhere after a body that nobody is going to read. */
    if (exchange->stage != HTTP_COMPLETE)
        exchange->keep_alive = false;
    exchange->chunked = length == HTTP_UNKNOWN_LENGTH && !exchange->head->is_http_1_0;

    if (type)
        http_add_field(exchange, "Content-Type", type);
    if (exchange->chunked)
        http_add_field(exchange, "Transfer-Encoding", "chunked");
    if (length != HTTP_UNKNOWN_LENGTH && status != 204)
        buffer_printf(&exchange->reply_fields, "Content-Length: %lld\r\n", (long long)length);
    if (!exchange->keep_alive)
        http_add_field(exchange, "Connection", "close");
    compose_head(exchange, status);
}

static struct iovec part_of(struct bytes bytes)
{
    return (struct iovec){(void *)bytes.ptr, bytes.len};
}

static int send_piece(struct http_exchange *exchange, struct bytes more, bool is_last,
                      struct error *err)
{
    size_t length = exchange->output.len + more.len;
    bool is_chunk = exchange->chunked && length;
    char size_line[24] = "";

    if (exchange->reply_stage != REPLY_STREAMING)
        return error_say(err, ECONNRESET, "the client has left");
    if (is_chunk)
        (void)snprintf(size_line, sizeof(size_line), "%zx\r\n", length);
    struct iovec parts[] = {
        part_of(buffer_bytes(&exchange->reply_head)),
        part_of(bytes_of_text(size_line)),
        part_of(buffer_bytes(&exchange->output)),
        part_of(more),
        part_of(bytes_of_text(is_chunk ? "\r\n" : "")),
        part_of(bytes_of_text(exchange->chunked && is_last ? "0\r\n\r\n" : "")),
    };
    int result =
        transport_write(&exchange->connection->transport, parts,
                        exchange->omits_body ? 1 : COUNT_OF(parts), exchange->stall_timeout_ms);

    exchange->reply_head.len = exchange->output.len = 0;
    exchange->reply_stage = result < 0 ? REPLY_BROKEN : is_last ? REPLY_DONE : REPLY_STREAMING;
    return result < 0 ? error_set(err, -result, "send the reply") : 0;
}

int http_stream_flush(struct http_exchange *exchange, struct bytes more, struct error *err)
{
    return send_piece(exchange, more, false, err);
}

int http_stream_end(struct http_exchange *exchange, struct error *err)
{
    return send_piece(exchange, (struct bytes){0}, true, err);
}

void http_reply(struct http_exchange *exchange, int status, const char *type, struct bytes body)
{
    struct error client_left;

    http_stream_begin(exchange, status, type, (int64_t)body.len);
    (void)send_piece(exchange, body, true, &client_left);
}

int http_switch_protocols(struct http_exchange *exchange, const char *protocol, struct error *err)
{
    exchange->keep_alive = false;
    http_add_field(exchange, "Connection", "Upgrade");
    http_add_field(exchange, "Upgrade", protocol);
    compose_head(exchange, 101);
    return http_stream_end(exchange, err);
}

/* The descriptor stays open for its own thread, whose waits and calls on it now fail. */
void http_abort(const struct http_exchange *exchange)
{
    int fd = http_client_fd(exchange);

    /* This connect resets the connection. It bypasses libc, since ThreadSanitizer would take it
     * for the making of a socket that the other thread already reads. */
    (void)syscall(SYS_connect, fd, &(struct sockaddr){.sa_family = AF_UNSPEC},
                  sizeof(struct sockaddr));
    (void)shutdown(fd, SHUT_RDWR);
}
