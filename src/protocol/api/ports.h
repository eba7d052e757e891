/* The native API's requests and views for sessions, and for who may reach a sandbox's ports. */
#pragma once

#include "protocol/api/processes.h"

/* POST /v1/sandboxes/{id}/port-sessions and /protocol-sessions */
struct port_session_body {
    int port;
    const char *protocol;
    int64_t expires_in_ms; /* 0 for the default */
};

/* POST /v1/sandboxes/{id}/ports/{port}/open */
struct exposure_body {
    const char *visibility, *protocol; /* or NULL */
};

MESSAGE(port_session_body);
MESSAGE(exposure_body);

struct session_view {
    const char *id, *sandbox_id, *kind, *state;
    int64_t reconnect_count;
    const char *last_reconnect_reason; /* always NULL, as is target_path */
    struct text_list scopes;
    int target_port;             /* 0 for a process */
    const char *target_protocol; /* NULL for a process */
    const char *target_path;
    struct attach_view attach; /* only in the reply that makes the session */
    int64_t created_at_ms, updated_at_ms, expires_at_ms;
    struct opaque whole;
};

struct exposure_view {
    int port;
    const char *protocol, *visibility, *desired_state, *apply_state;
    const char *last_error; /* always NULL */
    const char *url;        /* NULL for port 0, which stands for all others */
    int64_t created_at_ms, updated_at_ms;
    struct opaque whole;
};

struct exposure_reply {
    struct exposure_view exposure;
};

struct exposures_reply {
    struct {
        LIST_MEMBERS(struct exposure_view);
    } exposures;
};

MESSAGE(session_view);
MESSAGE(exposure_view);
MESSAGE(exposure_reply);
MESSAGE(exposures_reply);
PAGE_OF(session_view);
