/* Parses one HTTP/1 request or response into a head and a body. It does no I/O. */
#pragma once

#include "lib/base/bytes.h"
#include "lib/base/error.h"

/* The limit also applies to trailers, and to whatever stands between two chunks. */
#define HTTP_HEAD_LIMIT (64 * KIB)
#define HTTP_FIELD_LIMIT 128

struct http_field {
    const char *name;
    const char *value;
};

struct http_head {
    const char *method;
    const char *target; /* of a response, the reason phrase */
    int status;
    struct http_field fields[HTTP_FIELD_LIMIT];
    size_t field_count;
    int64_t body_length; /* -1 if it is chunked, or ends with the connection */
    bool is_http_1_0;
    bool keep_alive;
};

enum http_stage {
    HTTP_IN_HEAD,
    HTTP_IN_BODY,
    HTTP_COMPLETE,
};

struct http_parser;

struct http_parser *http_parser_new(void);
struct http_parser *http_parser_new_response(bool answers_head);
/* At the end of the input: whether that completes the message. */
bool http_parser_finish(struct http_parser *parser);
void http_parser_free(struct http_parser *parser);

/* Consumes input up to the end of the message, appends what it holds of the body, and returns the
 * stage reached. EMSGSIZE if the head is too large, EBADMSG for anything else. */
int http_parser_feed(struct http_parser *parser, struct bytes *input, struct buffer *body,
                     struct error *err);
/* Empty until the head is whole. It lives as long as the parser. */
const struct http_head *http_parser_head(const struct http_parser *parser);

/* The first field of that name, or NULL. */
const char *http_field(const struct http_head *head, const char *name);

/* Walks the comma-separated items of every field of one name. Starts as {head, name}. */
struct http_items {
    const struct http_head *head;
    const char *name;
    size_t next_field;
    const char *rest;
};

/* The next item, without its spaces and its ";parameters". */
must_check bool http_items_next(struct http_items *items, struct bytes *ret);
/* Letter case does not matter. */
bool http_field_has(const struct http_head *head, const char *name, const char *item);
