/* Waiting for a sandbox, a volume or their operations to change. */
#pragma once

#include "server/control/core/state.h"

struct stripe *stripe_of(struct control *control, const char *id);

/* Wakes the waiters for this id, here and in the other replicas. */
void change_announce(struct control *control, const char *id);
/* Wakes them in this process only. With NULL it wakes all waiters. */
void change_wake(struct control *control, const char *id);

typedef int (*change_check)(struct control *control, void *context, struct error *err);

/* Runs the check, and runs it again after each change for as long as it returns 0. Returns its last
 * result, which is 0 if the deadline has passed. */
int change_await(struct control *control, const char *id, int64_t deadline, change_check check,
                 void *context, struct error *err);
