/* The files of a network log, and reading them while a keeper writes.
 *
 * The folder holds up to NETWORK_LOG_SEGMENTS_KEPT numbered segments. Each has the line
 * {"format":1} and then an entry on each line. An entry's id is its segment's number followed by
 * the offset at which it ends, so ids rise.
 *
 * The file "archive" holds what was kept of earlier segments. Its first line is
 * {"format":1,"through":SEGMENT}, and each other line is an id, a space and an entry. It is
 * replaced whole before a segment is removed, so a segment that it covers may still be there.
 *
 * The empty file "unfinished" is there from a keeper's first entry until all are on the disk. The
 * keeper holds a lock on it, so one with no lock means that entries may have been lost.
 *
 * The keeper's dialler, which writes the folder, may have been taken over through its gateway, and
 * the node reads it as root. So a link, a special file or a file that is too large counts as
 * missing. */
#pragma once

#include "protocol/policy/network_log.h"

#define NETWORK_LOG_FOLDER "network-log"
#define NETWORK_LOG_SEGMENT_SIZE (4 * MIB)
#define NETWORK_LOG_SEGMENTS_KEPT 4
/* An id's low bits are an offset, so no segment is larger than they can count. */
#define NETWORK_LOG_OFFSET_BITS 24
#define NETWORK_LOG_SEGMENT_LIMIT ((int64_t)1 << NETWORK_LOG_OFFSET_BITS)

#define NETWORK_LOG_ARCHIVE NETWORK_LOG_FOLDER "/archive"
#define NETWORK_LOG_UNFINISHED NETWORK_LOG_FOLDER "/unfinished"
#define NETWORK_LOG_HEADER "{\"format\":1}\n"

struct segment_path {
    char text[64];
};

struct segment_path network_log_segment_path(int64_t segment);
/* Takes the log's own folder, which may be -1. Segments count from 1, so 0 is none. */
int64_t network_log_newest_segment(int folder);

/* It lasts only as long as the visit. */
struct stored_entry {
    struct network_entry fields; /* with its id */
    struct bytes line;           /* as it is stored */
};

/* Returns false to end the walk. */
typedef bool network_log_visitor(void *context, const struct stored_entry *entry);

/* Visits the entries whose ids are above after, up to the end of last_segment. Where segments are
 * missing it makes up a gap. Returns 0, or a negative errno if a file could not be read. */
int network_log_walk(int dir, int64_t after, int64_t last_segment, network_log_visitor *visit,
                     void *context);

/* Starts as {0}. */
struct gap {
    int64_t time_ms; /* of the last entry that it stands for, and 0 while there is none */
    int64_t dropped;
    bool lost_allowed;
    bool lost_refused;
};

/* The entry may be a gap itself. is_recorded says that the log keeps another entry for the same
 * destination. */
void gap_add(struct gap *gap, const struct network_entry *entry, bool is_recorded);
void gap_merge(struct gap *gap, const struct gap *later);
struct network_entry gap_entry(const struct gap *gap);
/* Appends it as an entry, with no newline. */
void gap_append_to(struct buffer *into, const struct gap *gap);

/* Whether it is of a connection or a request that was not refused. */
static inline bool entry_is_traffic(const struct network_entry *entry)
{
    return entry->port.is_set && !text_equal(entry->verdict, "refused");
}
