/* One request and its response, on a connection whose HTTP the gateway parses, in either version.
 * No I/O. */
#pragma once

#include "gateway/body_filter.h"
#include "gateway/inject.h"
#include "gateway/view.h"
#include "protocol/policy/network_log.h"

/* A body that a signature covers is held until it is whole. */
#define SIGNED_BODY_LIMIT (16 * MIB)

#define STATUS_FORBIDDEN 403
#define STATUS_BAD_GATEWAY 502

/* What a connection's exchanges share. */
struct proxy {
    struct destination to;
    bool is_tls;
    /* If this is not 0, there is no upstream, and the gateway answers each request with this status
     * and verdict. */
    int local_status;
    struct verdict local_verdict;

    void *context;
    struct view *(*current_view)(void *context);
    /* These two get a request's log entry: before it goes upstream, and when it has ended. The
     * number pairs the two calls. */
    int (*announce)(void *context, const struct network_entry *entry, int64_t number,
                    struct error *err);
    void (*report)(void *context, const struct network_entry *entry, int64_t number);
};

/* Starts as {0}. The session fills in the two heads, and sends on what is ready. */
struct exchange {
    struct http_message request;
    bool request_ready; /* the head may go upstream, and then upload */
    bool request_ended;
    struct buffer upload;

    struct http_message response;
    bool response_ready; /* the same towards the guest */
    bool response_ended;
    bool is_local; /* the gateway has answered, and nothing goes upstream */
    struct buffer download;

    struct proxy *proxy;
    struct view *view;
    struct injected injected;
    struct body_filter filter;
    struct network_entry entry; /* for the log */
    struct arena arena;         /* for the entry's text */
    int64_t number;             /* 0 until the request is announced */
    int64_t sent;
    int64_t received;
};

void exchange_begin(struct exchange *exchange, struct proxy *proxy);
/* In place of exchange_begin, for a request that did not parse. */
void exchange_reject(struct exchange *exchange, struct proxy *proxy, const char *why);
void exchange_request_data(struct exchange *exchange, struct bytes data);
void exchange_request_end(struct exchange *exchange);

/* For interim responses and trailers; exchange_response_head does it itself. */
void exchange_mask_head(const struct exchange *exchange, struct http_message *head);
void exchange_response_head(struct exchange *exchange, bool has_body);
/* After an error from these two, call exchange_fail. */
int exchange_response_data(struct exchange *exchange, struct bytes data, struct error *err);
int exchange_response_end(struct exchange *exchange, struct error *err);
/* Answers 502. False if the response has begun, so that it must be cut. */
bool exchange_fail(struct exchange *exchange, const char *why);

/* Reports it, and leaves {0}. */
void exchange_finish(struct exchange *exchange);
