/* The messages of the process service of E2B's daemon, envd. */
#pragma once

#include "protocol/guest_calls/process.h"

/* These three are read as protocol/api/body.h says, and cannot be written. */

struct envd_start_body {
    struct process_spec spec; /* without a user or a timeout, which come in header fields */
};

struct envd_input_body {
    struct bytes data;
};

struct envd_resize_body {
    struct pty_size size;
};

struct envd_pid {
    int64_t pid; /* -1 if a body has none */
};

/* These two are for loose_body_read. The first is part of every body that names a process. */

struct envd_selector {
    struct envd_pid process;
};

struct envd_signal_body {
    const char *signal; /* such as "SIGNAL_SIGKILL", or "" */
};

/* One member is set, to base64. */
struct envd_output {
    const char *from_stdout, *from_stderr, *from_pty;
};

struct envd_process_end {
    int exit_code;
    bool exited;
    const char *status;
    const char *error; /* or NULL */
};

/* One member is set. */
struct envd_process_event {
    const struct envd_pid *start;
    const struct envd_output *data;
    const struct envd_process_end *end;
    const struct empty *keepalive;
};

/* A frame of Start or Connect. */
struct envd_process_frame {
    struct envd_process_event event;
};

struct envd_process_config {
    const char *command; /* or NULL */
    struct text_list args;
    struct text_map env; /* always empty */
    const char *cwd;
};

struct envd_process_view {
    int64_t pid;
    struct envd_process_config config;
};

struct envd_process_list {
    struct {
        LIST_MEMBERS(struct envd_process_view);
    } processes;
};

MESSAGE(envd_start_body);
MESSAGE(envd_input_body);
MESSAGE(envd_resize_body);
MESSAGE(envd_pid);
MESSAGE(envd_selector);
MESSAGE(envd_signal_body);
MESSAGE(envd_output);
MESSAGE(envd_process_end);
MESSAGE(envd_process_event);
MESSAGE(envd_process_frame);
MESSAGE(envd_process_config);
MESSAGE(envd_process_view);
MESSAGE(envd_process_list);
