/* The native API's error replies. */
#pragma once

#include "protocol/codec/codec.h"

/* Each is NULL unless it applies. */
struct error_details {
    const char *field;    /* of the request, if that is at fault */
    const char *resource; /* "path", if the guest refused one */
    const char *reason;   /* of reasons.def, if neither of the above is set */
    const char *state;    /* of a sandbox that is not running */
    const char *wake;     /* the request that would bring it back */
};

/* Its details are written as a list of {key, value}. */
struct error_view {
    const char *code, *message, *request_id;
    bool retryable;
    struct error_details details;
};

/* Under /v1/sessions the error is nested, has no request_id, and its details are an object. */
struct nested_error_view {
    struct session_error {
        const char *code, *message;
        bool retryable;
        struct error_details details;
    } error;
};

/* E2B's SDKs expect this from a port's host name when the sandbox does not answer. */
struct port_error_view {
    int code;
    const char *sandbox_id, *message;
};

MESSAGE(error_details);
MESSAGE(error_view);
MESSAGE(session_error);
MESSAGE(nested_error_view);
MESSAGE(port_error_view);
