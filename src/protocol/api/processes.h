/* The native API's requests and views for commands and processes. */
#pragma once

#include "protocol/api/page.h"
#include "protocol/guest_calls/process.h"

/* POST /v1/sandboxes/{id}/commands */
struct command_body {
    struct process_spec spec;
    bool detach;
};

/* POST /v1/sandboxes/{id}/processes/{id}:signal */
struct signal_body {
    int signal;
};

MESSAGE(command_body);
MESSAGE(signal_body);

/* How to connect to a session. */
struct attach_view {
    const char *url;
    const char *events_url; /* NULL for a port */
    const char *token;
    int64_t expires_at_ms;
    struct text_list token_transport;
    const char *host_url; /* NULL for a process */
};

/* A new session on a process. */
struct command_view {
    const char *session_id, *process_id, *sandbox_id, *state;
    struct attach_view attach;
    int64_t created_at_ms, updated_at_ms, expires_at_ms;
};

struct process_view {
    const char *process_id;
    int64_t pid;
    struct text_list command;
    const char *cwd, *user, *tag; /* or NULL */
    bool pty;
    int64_t started_at_ms;
    /* The rest is unset while the process runs. */
    const char *state;
    struct optional_integer exit_code;
    const char *exit_status;
    int64_t signal;
    struct optional_flag out_of_memory;
    int64_t ended_at_ms;
    struct opaque whole;
};

MESSAGE(attach_view);
MESSAGE(command_view);
MESSAGE(process_view);
PAGE_OF(process_view);
