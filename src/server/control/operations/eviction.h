/* Waking the sandboxes that were paused or suspended against their owners' wish, for a reason of
 * protocol/eviction.h. */
#pragma once

#include "server/control/core/state.h"

bool eviction_is_pending(struct control *control, const char *sandbox);
/* Puts a wake into the capacity queue, if the sandbox is evicted and has nothing else to do. */
int eviction_wake(struct control *control, const char *sandbox, struct error *err);
/* Wakes those for which there is room now. *woken_at starts as 0, and belongs to this function. */
int eviction_wake_all(struct control *control, int64_t *woken_at, struct error *err);
