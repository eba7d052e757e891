/* Plays a command's frames onto stdout and stderr, however they arrive. */
#pragma once

#include "protocol/api/frames.h"

#define UNKNOWN_EXIT_NOTICE "the command's exit code is unknown: its VM ended first"

struct playback {
    int64_t last_event_id; /* starts at -1; where to resume */
    bool is_terminal;
    bool has_exited;
    int exit_code;
    bool reported_gap;
    struct error last_error; /* the latest error frame, which counts only if the stream closes */

    /* If set, called whenever a signal comes while a slow reader holds a write up. */
    int (*on_signal)(void *context, struct error *err);
    void *context;
};

/* Fails with the reason "stdout_closed", or as client.h describes if the server closes the
 * stream with an error. Frames that it does not know are ignored. */
int playback_apply(struct playback *playback, const struct stream_frame *frame, struct error *err);
