/* The output frame of process.read: a 64-bit event id, a 64-bit seq, the stream, then the bytes. */
#pragma once

#include "lib/base/bytes.h"

#define OUTPUT_EVENT_HEADER_SIZE 17

enum output_stream {
    OUTPUT_STDOUT = 1, /* or the terminal */
    OUTPUT_STDERR = 2,
};

struct output_event {
    uint64_t id;
    uint64_t seq;
    enum output_stream stream;
    struct bytes data; /* borrowed from the frame */
};

static inline void output_event_encode(const struct output_event *event, struct buffer *frame)
{
    buffer_append_integer(frame, 8, event->id);
    buffer_append_integer(frame, 8, event->seq);
    buffer_append_integer(frame, 1, event->stream);
    buffer_append(frame, event->data);
}

must_check static inline bool output_event_decode(struct bytes frame, struct output_event *ret)
{
    uint64_t id, seq, stream;

    if (!bytes_take_integer(&frame, 8, &id) || !bytes_take_integer(&frame, 8, &seq) ||
        !bytes_take_integer(&frame, 1, &stream) ||
        (stream != OUTPUT_STDOUT && stream != OUTPUT_STDERR))
        return false;
    *ret = (struct output_event){id, seq, (enum output_stream)stream, frame};
    return true;
}
