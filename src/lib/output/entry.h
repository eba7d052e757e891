/* The entries of an output log. Nothing here does I/O.
 *
 * An entry is a 32-bit checksum of the rest, a kind byte, a 24-bit length and a payload. A log's
 * positions count these bytes from 1, dropped ones included, so they only rise. */
#pragma once

#include "lib/base/bytes.h"

#define LOG_HEADER_SIZE 8
#define LOG_PAYLOAD_LIMIT (64 * KIB)
#define LOG_FIRST_POSITION 1
#define LOG_POSITION_BITS 48

enum log_kind {
    LOG_STDOUT = 1,
    LOG_STDERR = 2,
    LOG_RECONNECTED = 3, /* the guest goes on from the 64-bit output offset in the payload */
    LOG_GAP = 4,         /* never stored: what a reader gets in place of lost entries */
};

struct log_entry {
    enum log_kind kind;
    struct bytes payload;
};

/* A place between two entries, and what came before it. */
struct log_point {
    uint64_t position;
    uint64_t seq;
    uint64_t guest_offset;
};

void log_entry_header(struct log_entry entry, uint8_t ret[LOG_HEADER_SIZE]);
/* -EAGAIN if the entry is incomplete, -EBADMSG if it is damaged. Neither consumes anything. */
must_check int log_entry_take(struct bytes *in, struct log_entry *ret);
void log_point_advance(struct log_point *point, struct log_entry entry);
