/* The reasons for which a sandbox is suspended though its owner did not ask. Control wakes it
 * again later. */
#pragma once

#include "lib/base/memory.h"

#define EVICTED_BY_PRESSURE "memory_pressure"
#define EVICTED_BY_SHUTDOWN "host_shutdown"
#define EVICTED_BY_DRAIN "node_drain"
/* The cause that control gives for that wake. */
#define CAUSE_RETURN "return"

/* The reason as a sentence, or NULL if it is none of these. */
static inline const char *eviction_message(const char *reason)
{
    if (text_equal(reason, EVICTED_BY_PRESSURE))
        return "the host was short of memory; if it was running, it wakes when there is room";
    if (text_equal(reason, EVICTED_BY_SHUTDOWN))
        return "its host was shut down; if it was running, it wakes when that is back";
    if (text_equal(reason, EVICTED_BY_DRAIN))
        return "its node is being drained; if it was running, it wakes on another";
    return NULL;
}
