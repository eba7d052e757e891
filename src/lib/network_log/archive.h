/* What a network log keeps of a segment that it must remove.
 *
 * It keeps the first entry for each destination that was reached, each use of a secret, each
 * request, each refusal and each lookup. Every one of those groups has room of its own and keeps
 * its oldest, so no flood removes what came before it, or takes the room of another group. Of the
 * remaining connections and requests that were not refused, it keeps the newest. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/memory.h"

/* Replaces the archive with one that covers this segment too. */
int network_log_archive_segment(int dir, int64_t segment, struct error *err);
