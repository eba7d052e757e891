/* The process calls. docs/protocols.md describes them, and output_event.h has the frame that
 * carries output. A request names its process as text, and text that is no UUID is not found. */
#pragma once

#include "protocol/guest_calls/target.h"

/* 0 stands for the default of 80 by 24. */
struct pty_size {
    int64_t cols, rows;
};

/* What to start. The keeper checks the limits, and refuses with REASON_BAD_COMMAND. */
struct process_spec {
    struct text_list argv;
    struct text_map env;
    const char *cwd, *user; /* NULL for the template's */
    int64_t timeout_ms;     /* 0 for none */
    bool has_stdin;
    const struct pty_size *pty; /* NULL for pipes */
};

enum exit_kind {
    EXIT_KIND_UNKNOWN,   /* the guest's memory was lost; the code is 1 */
    EXIT_KIND_EXITED,    /* by itself */
    EXIT_KIND_SIGNALED,  /* the code is 128 plus the signal */
    EXIT_KIND_TIMED_OUT, /* the code is 124 */
};

struct process_exit {
    int code;
    enum exit_kind status;
    bool out_of_memory;
    int64_t ended_at_ms;
    int signal; /* or 0 */
};

/* Such as "timed_out". */
const char *exit_kind_name(enum exit_kind kind);

struct process_info {
    struct uuid id;
    int64_t pid;
    struct text_list argv;
    const char *cwd, *user;
    bool pty;
    int64_t started_at_ms;
    const struct process_exit *exit; /* NULL until it has ended */
};

struct process_info_list {
    LIST_MEMBERS(struct process_info);
};

struct process_ref {
    const char *process;
};

struct process_list_request {
    bool all;          /* ended ones too */
    const char *after; /* an id, or NULL */
    int64_t limit;     /* 0 for the most that a page holds */
};

struct process_page {
    struct process_info_list processes;
    bool more;
};

struct process_start_request {
    const char *process;
    struct process_spec spec;
};

struct process_read_request {
    const char *process;
    bool follow;
    int64_t after;                    /* an event's id, or 0 */
    const struct process_spec *start; /* starts the process if it does not exist; or NULL */
};

struct process_signal_request {
    const char *process;
    int64_t signal;
};

struct process_resize_request {
    const char *process;
    struct pty_size size;
};

enum process_event_kind {
    PROCESS_EVENT_UNKNOWN, /* from a newer berth; readers skip it */
    PROCESS_EVENT_RESYNC,  /* the output does not go on where the reader was */
    PROCESS_EVENT_EXIT,
};

/* A JSON frame of process.read. */
struct process_event {
    enum process_event_kind event;
    /* These two are of a resync. */
    int64_t id;
    const char *reason;
    /* These two are of an exit. Decoding ensures that an exit event has its exit. */
    const struct process_exit *exit;
    struct optional_flag output_truncated;
};

/* The reply to process.write, and the JSON frame that answers each frame of input. */
struct stdin_receipt {
    int64_t stdin_offset;
    bool closed;
};

MESSAGE(pty_size);
MESSAGE(process_spec);
MESSAGE(process_exit);
MESSAGE(process_info);
MESSAGE(process_ref);
MESSAGE(process_list_request);
MESSAGE(process_page);
MESSAGE(process_start_request);
MESSAGE(process_read_request);
MESSAGE(process_signal_request);
MESSAGE(process_resize_request);
MESSAGE(process_event);
MESSAGE(stdin_receipt);

CALL_TYPES(PROCESS_LIST, process_list, process_list_request, process_page);
CALL_TYPES(PROCESS_GET, process_get, process_ref, process_info);
CALL_TYPES(PROCESS_READ, process_read, process_read_request, process_info);
CALL_TYPES(PROCESS_START, process_start, process_start_request, process_info);
CALL_TYPES(PROCESS_WRITE, process_write, process_ref, stdin_receipt);
CALL_TYPES(PROCESS_SIGNAL, process_signal, process_signal_request, empty);
CALL_TYPES(PROCESS_RESIZE, process_resize, process_resize_request, empty);
