/* One call to the API, as every dialect's handlers see it. */
#pragma once

#include <stdatomic.h>

#include "lib/base/log.h"
#include "lib/http/exchange.h"
#include "protocol/api/body.h"
#include "server/api/api.h"
#include "server/control/control.h"
#include "server/control/resources/access.h"
#include "server/control/resources/commands.h"

#define ROUTE_PARAMETER_LIMIT 2

struct api_server {
    const struct api_options *options;
    struct control *control;
    int stop_fd;             /* readable once the server is shutting down */
    atomic_int unidentified; /* WebSockets that have yet to send their token */
    struct active_requests *active;
};

struct api_request {
    struct api_server *server;
    struct control *control;
    struct http_exchange *http;
    char id[REQUEST_ID_LIMIT + 1];
    const char *path;   /* without the dialect's alias */
    struct arena arena; /* freed when the request ends, so a stream's loop needs its own */

    const struct route *route;
    struct bytes parameters[ROUTE_PARAMETER_LIMIT];

    /* The router sets these. It sets the session only for an attach token. */
    bool authorized;
    struct caller caller;
    struct session_record session;
    struct active_request *active;
    bool is_audited;

    /* Set by the dialect, where the route has them. */
    struct uuid sandbox;
    struct uuid object; /* any other id in the path */
    int port;           /* of a request to a port's host name */
    struct client_body body;
    struct idempotency idempotency;
    struct buffer idempotency_text; /* what the above points into */
};

void request_begin(struct api_request *request, struct api_server *server,
                   struct http_exchange *http);
void request_end(struct api_request *request);

/* "http" or "https": what the client used, even if a proxy in front ended its TLS. */
const char *request_scheme(const struct api_request *request);

/* The token of "Authorization: Bearer", or NULL. */
const char *request_bearer(const struct api_request *request);

/* These three blame the client with the reasons body_too_large, not_json, request_timeout and
 * bad_request. The first gives the next piece of the body, which is empty at its end. */
int request_read_piece(struct api_request *request, struct bytes *ret, struct error *err);
/* Sets request->body to an object. If it is optional, no body at all is an empty object. */
int request_read_json(struct api_request *request, size_t limit, bool optional, struct error *err);
/* For a route whose body SPACE ignores: whatever is no JSON object counts as an empty one. */
int request_read_loose_json(struct api_request *request, size_t limit, struct error *err);

/* Reads request->body into the struct, as protocol/api/body.h describes, in the request's arena. */
int request_decode(struct api_request *request, struct message ret, struct error *err);

/* Checks the key and fills request->idempotency from the route, the ids and the body. */
int request_take_key(struct api_request *request, const char *key, struct error *err);
/* The same, from the whole target in place of the ids. A NULL key means that there is none. */
int request_take_optional_key(struct api_request *request, const char *key, struct error *err);

/* How long "Prefer: wait" asks the server to hold the reply; 0 without it. */
int request_wait_ms(const struct api_request *request);

/* Returns 0, so that a handler can end with it. */
int reply_message(struct api_request *request, int status, struct message body);
