/* Pauses the guest when the lease ends, and lets it go on when the lease is renewed. That needs the
 * lifecycle lock and the help of the worker and the VMM; fence.c acts if they do not give it. */
#pragma once

#include "keeper/monitor/keeper.h"

/* After fence_start. It does nothing if there is no lease to follow. */
int lease_follower_start(struct keeper *keeper, struct error *err);
/* After a renewal, lets no call reach the guest before that has been given the time. */
void lease_follower_await_thaw(struct keeper *keeper);
