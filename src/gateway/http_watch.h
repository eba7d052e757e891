/* Follows the requests on a connection that may be plain HTTP/1, to find each host that they name.
 * No I/O.
 *
 * It holds no bytes back, so a protocol that merely starts like HTTP never stalls. That is safe
 * because a server acts on no line before its end, and the bytes that end a bad line are
 * refused. */
#pragma once

#include "lib/base/bytes.h"
#include "lib/base/error.h"

#define HTTP_LINE_LIMIT (64 * KIB)
#define UNWATCHED_FOREVER UINT64_MAX

/* Judges a host that the client named, given without a port: 0, or an error. */
struct host_check {
    int (*run)(void *context, struct bytes host, struct error *err);
    void *context;
};

enum http_place {
    HTTP_PERHAPS, /* at the start, and after a request to switch protocols */
    HTTP_REQUEST_LINE,
    HTTP_HEADERS,
    HTTP_CHUNK_SIZE,
    HTTP_CHUNK_END,
    HTTP_TRAILERS,
};

/* Starts as {0}. */
struct http_watch {
    enum http_place place;
    uint64_t unwatched; /* how many of the next bytes need no look */
    struct buffer line;
    bool past_method;
    struct {
        bool is_version_1_1;
        bool has_length;
        bool chunked;
        bool may_switch;
        uint64_t length;
    } request;
};

/* An error means that none of these bytes may be passed on. */
int http_watch_feed(struct http_watch *watch, struct bytes bytes, struct host_check check,
                    struct error *err);
/* Counts bytes that went by unseen; at most watch->unwatched. */
void http_watch_skip(struct http_watch *watch, uint64_t count);
void http_watch_free(struct http_watch *watch);
