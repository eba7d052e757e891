/* Finds the route of a request, checks that its token may use it, and runs its handler. */
#pragma once

#include "server/api/request.h"

/* The kind of token that a route needs. The default is the API token. */
enum access {
    ACCESS_API_TOKEN,
    ACCESS_ATTACH_TOKEN,
    /* Without a token the handler still runs. It must then get one and call router_authorize. */
    ACCESS_ATTACH_TOKEN_OR_LATER,
    ACCESS_PUBLIC,
    ACCESS_DERIVED, /* a token for one object, which the dialect checks */
};

/* Which API tokens may use a route. With no flag, the route needs a token for a whole project, and
 * refuses a read-only one unless its method is GET. */
enum rights {
    FOR_SANDBOX = 1 << 0, /* a token for the sandbox in the path will do too */
    FOR_OPERATOR = 1 << 1,
    ONLY_READS = 1 << 2,  /* it changes nothing, whatever its method */
    FOR_READERS = 1 << 3, /* a read-only token gets in, and the handler must restrict it */
};

struct route {
    const char *method;  /* "*" for any */
    const char *pattern; /* {name} stands for any text without "/" or ":", and {rest} for all */
    /* Replies, or fails with nothing sent. A failure in mid-reply cuts the connection. */
    int (*handle)(struct api_request *request, struct error *err);
    unsigned needs; /* the dialect's flags */
    enum access access;
    int variant; /* for a handler that serves several routes */
    unsigned rights;
};

struct dialect {
    const struct route *const *tables; /* see ROUTE_TABLES */
    const char *alias;                 /* a prefix that any path may carry */
    /* Finds the token for the route's kind of access, NULL if none came. For an attach token it
     * also sets request->object to the session. The token lives in the buffer or the request. */
    int (*find_token)(struct api_request *request, struct buffer *storage, const char **ret,
                      struct error *err);
    /* Reads what the route needs, once the request is authorised. */
    int (*prepare)(struct api_request *request, struct error *err);
    void (*report)(struct api_request *request, const struct error *failure);
    /* For ACCESS_DERIVED: sets the request's caller, or fails. */
    int (*check_derived)(struct api_request *request, struct error *err);
};

/* Each table is an array of routes that ends with a NULL method. The first match wins. */
#define ROUTE_TABLES(...) ((const struct route *const[]){__VA_ARGS__, NULL})

/* Declares route as each of the dialect's routes in turn. The body may not use break. */
#define FOR_EACH_ROUTE(route, dialect)                                                             \
    for (const struct route *const *table_ = (dialect)->tables; *table_; table_++)                 \
        for (const struct route *route = *table_; route->method; route++)

/* All dialects that the server speaks, and then NULL. */
extern const struct dialect *const api_dialects[];

/* The router's own errors have the reasons no_route and wrong_method. */
void router_dispatch(const struct dialect *dialect, struct api_request *request);
int router_authorize(struct api_request *request, const char *token, struct error *err);

bool dialect_has_path(const struct dialect *dialect, const char *path);
bool route_matches(const char *pattern, const char *path, struct bytes ret[ROUTE_PARAMETER_LIMIT]);
