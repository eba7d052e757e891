/* One request and its reply, on the server's side of a connection. */
#pragma once

#include "lib/http/parser.h"
#include "lib/http/target.h"
#include "lib/http/transport.h"

/* How long a client may send nothing of a body, or take nothing of a reply. */
#define HTTP_STALL_TIMEOUT_MS (120 * 1000)
#define HTTP_UNKNOWN_LENGTH (-1)

/* What lasts from one exchange to the next. Starts as {transport}. */
struct http_connection {
    struct transport transport;
    struct buffer input;
    struct bytes unread;        /* within input */
    _Atomic bool *is_protected; /* the server's flag for http_protect, or NULL */
};

/* Reads more input, once all of unread is used. Returns a count, 0 at the end, or a negative errno.
 */
ssize_t http_connection_fill(struct http_connection *connection, int64_t deadline);
/* Lets the client read the last reply: closing on unread input would reset the connection. */
void http_connection_linger(struct http_connection *connection);

enum http_reply_stage {
    REPLY_NONE,
    REPLY_STREAMING,
    REPLY_DONE,
    REPLY_BROKEN,
};

struct http_exchange {
    const struct http_head *head;
    struct http_target target;
    struct buffer output; /* of a streamed reply: append here, then flush */
    enum http_reply_stage reply_stage;
    bool chunked;
    int status; /* of the reply, once it has begun at the steady time below */
    int64_t replied_at_ns;
    int stall_timeout_ms;
    bool keep_alive;
    void (*on_reply)(void *context); /* if set, it runs once the status is known and not yet sent */
    void *context;

    /* The rest belongs to src/lib/http. */
    struct http_connection *connection;
    struct http_parser *parser;
    enum http_stage stage;
    struct buffer body;
    bool body_handed_out;
    bool owes_continue;
    struct buffer reply_fields;
    struct buffer reply_head; /* held back to share a write with the first of the body */
    bool omits_body;
};

/* Reads a head. ECONNRESET means that there is nobody to answer; after any other error the
 * exchange can still carry a reply. Call http_exchange_end either way. */
int http_exchange_begin(struct http_exchange *exchange, struct http_connection *connection,
                        int timeout_ms, struct error *err);
void http_exchange_end(struct http_exchange *exchange);

/* The next piece of the body, valid until the next call, and empty at the end. */
int http_read_body(struct http_exchange *exchange, struct bytes *ret, struct error *err);
/* The same, but ETIMEDOUT if none is here yet. */
int http_poll_body(struct http_exchange *exchange, struct bytes *ret, struct error *err);
/* Fails with EFBIG past the limit. If the head names such a length, nothing is read. */
int http_read_whole_body(struct http_exchange *exchange, size_t limit, struct buffer *into,
                         struct error *err);

/* A poll on the client's socket shows POLLRDHUP once the client has left. */
static inline int http_client_fd(const struct http_exchange *exchange)
{
    return exchange->connection->transport.fd;
}

/* A server that is full ends connections to make room for new ones, but not this one before its
 * exchange is over. */
static inline void http_protect(struct http_exchange *exchange)
{
    if (exchange->connection->is_protected)
        *exchange->connection->is_protected = true;
}

/* From any thread: resets the connection, and drops what is unread or unsent. */
void http_abort(const struct http_exchange *exchange);

/* Adds a field to the reply that has yet to begin. Control characters in the value are replaced. */
void http_add_field(struct http_exchange *exchange, const char *name, const char *value);

/* A whole reply, in one write. It may come before the request's body was read. A NULL type goes
 * with an empty body. */
void http_reply(struct http_exchange *exchange, int status, const char *type, struct bytes body);

/* A streamed reply. Nothing is sent before the first flush. If it is never ended, the connection is
 * cut, so the client cannot mistake a part for the whole. */
void http_stream_begin(struct http_exchange *exchange, int status, const char *type,
                       int64_t length);
/* Sends the output, then more, which is not copied. */
int http_stream_flush(struct http_exchange *exchange, struct bytes more, struct error *err);
int http_stream_end(struct http_exchange *exchange, struct error *err);

/* Answers 101. The caller then owns the connection's bytes, starting with those unread. */
int http_switch_protocols(struct http_exchange *exchange, const char *protocol, struct error *err);
