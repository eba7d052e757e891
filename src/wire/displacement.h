/* The reasons for which a sandbox is put away against its owner's wish. Control wakes it again. */
#pragma once

#include "base/memory.h"

#define DISPLACED_BY_PRESSURE "memory_pressure"
#define DISPLACED_BY_SHUTDOWN "host_shutdown"
#define DISPLACED_BY_DRAIN "node_drain"

/* The reason as a sentence, or NULL if it is none of these. */
static inline const char *displacement_message(const char *reason)
{
    if (text_equal(reason, DISPLACED_BY_PRESSURE))
        return "the host was short of memory; it wakes when there is room";
    if (text_equal(reason, DISPLACED_BY_SHUTDOWN))
        return "its host was shut down; it wakes when that is back";
    if (text_equal(reason, DISPLACED_BY_DRAIN))
        return "its node is being drained; it wakes on another";
    return NULL;
}
