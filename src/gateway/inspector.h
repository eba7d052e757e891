/* Looks at what a guest sends, for the hosts that it names in TLS or in plain HTTP. No I/O. */
#pragma once

#include "gateway/client_hello.h"
#include "gateway/http_watch.h"

enum inspection {
    INSPECTION_PASS, /* all that was fed so far may go on */
    INSPECTION_HOLD, /* feed more first */
};

enum inspector_stage {
    INSPECTING_START,
    INSPECTING_HELLO,
    INSPECTING_REST,
};

/* Starts as {.check = ...}. */
struct inspector {
    struct host_check check;
    enum inspector_stage stage;
    struct buffer start;
    struct client_hello hello;
    struct http_watch http;
};

/* An enum inspection, or an error that says why the connection is refused. */
int inspector_feed(struct inspector *inspector, struct bytes bytes, struct error *err);
/* How many of the next bytes may go by unseen; inspector_skip counts those that did. */
uint64_t inspector_unwatched(const struct inspector *inspector);
void inspector_skip(struct inspector *inspector, uint64_t count);
void inspector_free(struct inspector *inspector);
