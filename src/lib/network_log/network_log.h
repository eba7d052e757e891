/* A sandbox's network log, whose entries protocol/policy/network_log.h defines.
 *
 * A guest can cause entries without end. So only the newest are all kept, and of the older ones
 * those that lib/network_log/archive.h describes. An entry of the kind "gap" stands for the rest.
 */
#pragma once

#include "lib/network_log/segments.h"

#define NETWORK_LOG_TEXT_LIMIT 1024

struct network_log;

/* Borrows dir, and makes no file before the first entry. */
struct network_log *network_log_new(int dir);
void network_log_free(struct network_log *network_log);
/* Sets the time, and cuts each text to its limit. The members of a gap are ignored. On a full disk,
 * connections and requests that were not refused wait in memory, up to a limit, and the rest become
 * a gap. Thread-safe. */
void network_log_add(struct network_log *network_log, const struct network_entry *entry);
/* Writes what waits for room on the disk. False if there is still no room. */
bool network_log_flush(struct network_log *network_log);

/* The oldest entries whose ids are above after. It needs no keeper, and trusts nothing that is in
 * the log's folder. The page ends early if it would not fit in a reply. */
struct network_entry_list network_log_read(int dir, int64_t after, size_t limit,
                                           struct arena *arena);
