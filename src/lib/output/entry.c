#include "lib/output/entry.h"

#include <endian.h>
#include <errno.h>

#define CHECKSUM_FACTOR 0x9e3779b97f4a7c15

static uint64_t mix(uint64_t sum, uint64_t word)
{
    sum = (sum ^ word) * CHECKSUM_FACTOR;
    return sum ^ sum >> 32;
}

/* Finds the holes and stale blocks that a power cut leaves. It is no defence against forgery. */
static uint32_t checksum(struct log_entry entry)
{
    uint64_t sum = mix(entry.payload.len << 8, entry.kind);
    uint64_t word;
    struct bytes piece;

    while (bytes_take(&entry.payload, sizeof(word), &piece)) {
        memcpy(&word, piece.ptr, sizeof(word));
        sum = mix(sum, le64toh(word));
    }
    if (bytes_take_integer(&entry.payload, entry.payload.len, &word))
        sum = mix(sum, word);
    return (uint32_t)sum;
}

void log_entry_header(struct log_entry entry, uint8_t ret[LOG_HEADER_SIZE])
{
    store_integer(ret, 4, checksum(entry));
    store_integer(ret + 4, 1, entry.kind);
    store_integer(ret + 5, 3, entry.payload.len);
}

static bool is_plausible(uint64_t kind, uint64_t length)
{
    if (kind == LOG_RECONNECTED)
        return length == sizeof(uint64_t);
    return (kind == LOG_STDOUT || kind == LOG_STDERR) && length && length <= LOG_PAYLOAD_LIMIT;
}

int log_entry_take(struct bytes *in, struct log_entry *ret)
{
    struct bytes rest = *in;
    uint64_t sum, kind, length;

    if (!bytes_take_integer(&rest, 4, &sum) || !bytes_take_integer(&rest, 1, &kind) ||
        !bytes_take_integer(&rest, 3, &length))
        return -EAGAIN;
    if (!is_plausible(kind, length))
        return -EBADMSG;

    struct log_entry entry = {.kind = (enum log_kind)kind};
    if (!bytes_take(&rest, length, &entry.payload))
        return -EAGAIN;
    if (checksum(entry) != sum)
        return -EBADMSG;
    *in = rest;
    *ret = entry;
    return 0;
}

void log_point_advance(struct log_point *point, struct log_entry entry)
{
    uint64_t offset;

    point->position += LOG_HEADER_SIZE + entry.payload.len;
    if (entry.kind != LOG_RECONNECTED) {
        point->seq++;
        point->guest_offset += entry.payload.len;
    } else if (bytes_take_integer(&entry.payload, sizeof(offset), &offset)) {
        point->guest_offset = offset;
    }
}
