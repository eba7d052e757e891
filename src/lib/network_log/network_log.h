/* A sandbox's network log. An entry is
 *
 *     {time_ms, kind: lookup | connection | request, verdict, host, port?, connection?, rule?,
 *      why?, wanted?, hint?, method?, path?, status?, secrets?, masked?, sent?, received?}
 *
 * A guest can cause entries without end, so only the newest are all kept, and of the older ones
 * those that lib/network_log/archive.h describes. In place of the others stands
 *
 *     {time_ms, kind: gap, verdict: dropped, host: "", dropped?, lost_allowed?, lost_refused?}
 *
 * The flags say that an allowed or a refused destination may now be missing from the log. */
#pragma once

#include "protocol/codec/json.h"

#define NETWORK_LOG_FOLDER "network-log"
#define NETWORK_LOG_SEGMENT_SIZE (4 * MIB)
#define NETWORK_LOG_SEGMENTS_KEPT 4
#define NETWORK_LOG_TEXT_LIMIT 1024

struct network_log;

/* Borrows dir, and makes no file before the first entry. */
struct network_log *network_log_new(int dir);
void network_log_free(struct network_log *network_log);
/* Keeps only the fields above, bounded, and sets the time. On a full disk, connections and requests
 * that were not refused wait in memory, up to a limit, and the rest become a gap. Thread-safe. */
void network_log_add(struct network_log *network_log, const json_t *entry);
/* Writes what waits for room on the disk. False if it must wait on. */
bool network_log_flush(struct network_log *network_log);

/* The oldest entries whose ids are above after, each with its "id". Needs no keeper. */
json_t *network_log_read(int dir, int64_t after, size_t limit);
