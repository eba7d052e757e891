/* A sandbox's network log. A guest can cause entries, so only the newest are kept. An entry is
 *
 *     {time_ms, kind: lookup | connection | request, verdict, host, port?, connection?, rule?,
 * why?, wanted?, method?, path?, status?, secrets?, masked?, sent?, received?}
 *
 * The folder holds numbered segments, each a line {"format":1} and then an entry on each line. */
#pragma once

#include "base/json.h"

#define JOURNAL_FOLDER "network-log"
#define JOURNAL_SEGMENT_SIZE (4 * MIB)
#define JOURNAL_SEGMENTS_KEPT 4
#define JOURNAL_TEXT_LIMIT 1024

struct journal;

/* Borrows dir, and touches nothing until the first entry. */
struct journal *journal_new(int dir);
void journal_free(struct journal *journal);
/* Keeps only the fields above, bounded, and sets the time. On a full disk the entry is dropped.
 * Thread-safe. */
void journal_add(struct journal *journal, const json_t *entry);

/* The oldest entries whose ids are above after, each with its "id". Needs no keeper. */
json_t *journal_read(int dir, int64_t after, size_t limit);
