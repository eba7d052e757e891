/* What can be wrong with a sandbox that still runs. While one lasts, it is the reason in
 * the sandbox's report. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/memory.h"

#define CONDITION_DISK_FULL "host_disk_full"
#define CONDITION_FILESYSTEM_FAILED "filesystem_failed"

/* What the agent writes to the console when a filesystem has failed. */
#define FILESYSTEM_FAILURE_NOTICE "a filesystem has failed"

/* The reason as a sentence, or NULL if it is none of these. */
static inline const char *condition_message(const char *reason)
{
    if (text_equal(reason, CONDITION_DISK_FULL))
        return "the host's disk is full, so the guest is frozen; it goes on once there is room";
    if (text_equal(reason, CONDITION_FILESYSTEM_FAILED))
        return "a filesystem in the guest has failed, so writes may fail or be lost; stop and "
               "start the sandbox, or roll it back";
    return NULL;
}

static inline int error_disk_full(struct error *err)
{
    return error_refuse(err, ENOSPC, CONDITION_DISK_FULL, "%s",
                        condition_message(CONDITION_DISK_FULL));
}
