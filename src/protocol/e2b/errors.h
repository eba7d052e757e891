/* How E2B's REST API and its daemon, envd, report a failure. */
#pragma once

#include "protocol/codec/codec.h"

struct e2b_error {
    int code; /* the HTTP status */
    const char *message;
};

/* Of Connect, the RPC protocol that envd speaks. */
struct connect_error {
    const char *code; /* such as "not_found" */
    const char *message;
};

/* The last frame of a Connect stream. */
struct connect_trailer {
    const struct connect_error *error; /* or NULL */
};

MESSAGE(e2b_error);
MESSAGE(connect_error);
MESSAGE(connect_trailer);
