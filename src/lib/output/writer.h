/* Appends to a log, and keeps it to its size. One thread at a time. Nothing is synced. */
#pragma once

#include "lib/output/segment.h"

struct log_writer {
    int folder; /* borrowed */
    int segment;
    uint64_t segment_position;
    uint64_t keep_bytes;
    struct log_point end;
};

/* Goes on after the last whole entry, and cuts off what follows it. */
int log_writer_open(int folder, int64_t keep_bytes, struct log_writer *ret, struct error *err);
void log_writer_close(struct log_writer *writer);

/* Drops old segments beyond keep_bytes, but nothing after the position needed_from. A failure,
 * such as a full disk, leaves the log's end where it was, and the call can be repeated. */
int log_append(struct log_writer *writer, struct log_entry entry, uint64_t needed_from,
               struct error *err);
