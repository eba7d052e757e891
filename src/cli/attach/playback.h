/* Writes a command's output to stdout and stderr, whether its frames come by WebSocket or as
 * events. */
#pragma once

#include "protocol/api/frames.h"

#define UNKNOWN_EXIT_NOTICE "the command's exit code is unknown: its VM ended first"

struct playback {
    int64_t last_event_id; /* where to resume; starts at -1 */
    bool is_terminal;
    bool has_exited;
    int exit_code;
    bool reported_gap;
    struct error last_error; /* the latest error frame, which counts only if the stream closes */

    /* If this is set, it is called for each signal that comes while a slow reader holds a write
     * up. */
    int (*on_signal)(void *context, struct error *err);
    void *context;
};

/* Fails with REASON_STDOUT_CLOSED, or as client.h describes if the server closes the stream with an
 * error. It ignores frames of an unknown type. */
int playback_apply(struct playback *playback, const struct stream_frame *frame, struct error *err);
