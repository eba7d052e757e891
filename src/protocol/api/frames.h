/* The frames of a process's stream, which are the same over SSE and WebSocket, and the frames
 * that a client sends on a WebSocket. */
#pragma once

#include "protocol/api/errors.h"
#include "protocol/api/processes.h"

#define CLIENT_FRAME_LIMIT (2 * MIB)

enum stream_frame_type {
    STREAM_UNKNOWN, /* from a newer server */
    STREAM_COMMAND,
    STREAM_ATTACHED,
    STREAM_PROCESS_STARTED,
    STREAM_STDOUT,
    STREAM_STDERR,
    STREAM_RESYNC_REQUIRED,
    STREAM_INPUT_ACCEPTED,
    STREAM_CONTROL_ACCEPTED,
    STREAM_PROCESS_EXITED,
    STREAM_ERROR,
    STREAM_CLOSED,
};

/* From the server. A frame has only the members that its type needs. */
struct stream_frame {
    enum stream_frame_type type;
    const struct command_view *command;
    /* attached */
    const char *session_id;
    int64_t route_generation;
    const char *current_node_id;
    /* process_started; the first is of process_exited too */
    const char *process_id;
    struct optional_integer pid;
    /* The event's id is in output and resync_required; seq is in output and acknowledgements. */
    struct optional_integer id, seq;
    struct optional_integer stdin_offset; /* attached, input_accepted */
    struct bytes data;                    /* stdout, stderr */
    /* process_exited */
    struct optional_integer exit_code;
    const char *status;
    struct optional_flag output_truncated, out_of_memory;
    /* error */
    const char *code, *message;
    struct optional_flag retryable;
    const struct error_details *details;

    const char *reason; /* resync_required, closed */
};

MESSAGE(stream_frame);
const char *stream_frame_type_name(enum stream_frame_type type);
/* Appends the same as stream_frame_encode does for stdout or stderr, but builds no tree. */
void stream_frame_encode_output(enum stream_frame_type type, uint64_t id, uint64_t seq,
                                struct bytes data, struct buffer *into);

enum client_frame_type {
    CLIENT_ATTACH,
    CLIENT_INPUT,
    CLIENT_CLOSE_STDIN,
    CLIENT_RESIZE,
    CLIENT_SIGNAL,
    CLIENT_HEARTBEAT,
    CLIENT_CLOSE,
};

struct client_frame {
    enum client_frame_type type;
    struct optional_integer seq, last_event_id, offset, cols, rows, signal;
    const char *token; /* attach; or NULL */
    struct bytes data; /* input */
};

MESSAGE(client_frame);
