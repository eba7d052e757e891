/* Reads a log, also while it is written and trimmed. The caller names the position up to which the
 * log is whole, so an entry that is being written is never taken for damage. */
#pragma once

#include "lib/output/segment.h"

struct log_reader {
    int folder; /* borrowed */
    int segment;
    uint64_t segment_position;
    struct log_point at;
    struct buffer ahead;
    size_t consumed;
};

#define auto_log_reader __attribute__((cleanup(log_reader_free)))

/* Stands at the log's first position, whether or not that is still kept. */
struct log_reader log_reader_new(int folder);
void log_reader_free(struct log_reader *reader);

/* 1 with an entry, which lasts until the next call, or 0 at the end. What was dropped or is
 * damaged comes as one LOG_GAP. */
int log_reader_next(struct log_reader *reader, uint64_t end, struct log_entry *ret,
                    struct error *err);

/* 1 if the position lies between two entries, or before all that is kept. Otherwise 0, and the
 * reader stands before the oldest entry that is kept. */
int log_reader_seek(struct log_reader *reader, uint64_t position, uint64_t end, struct error *err);

/* The point after the last whole entry. */
int log_find_end(int folder, struct log_point *ret, struct error *err);
