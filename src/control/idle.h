/* What happens to a sandbox that nobody uses. With no policy, it is suspended after six hours
 * without access, and only a wake wakes it. */
#pragma once

#include "store/records.h"

#define IDLE_DEFAULT_MS ((int64_t)6 * 3600 * 1000)
#define IDLE_MIN_MS 1000
#define IDLE_MAX_MS ((int64_t)3650 * 24 * 3600 * 1000)
#define IDLE_MAX_STAGES 100

struct idle_stage {
    enum activity source;
    int64_t after_ms;           /* without such activity; rises among the stages of one source */
    enum operation_kind action; /* pause, suspend, stop or delete */
};

/* Control checks the times, and refuses with bad_value. */
struct idle_policy {
    /* Without auto_lifecycle, only these two count. A timeout of 0 is the default one; any other
     * also wakes the sandbox on access. */
    int64_t timeout_ms;
    bool deletes; /* in place of a suspend */

    json_t *auto_lifecycle; /* as the client wrote it; only kept. The rest is what it means. */
    bool wakes_on_access;
    bool wakes_on_command;
    size_t stage_count;
    struct idle_stage stages[IDLE_MAX_STAGES];
};
