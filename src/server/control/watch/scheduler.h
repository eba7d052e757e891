/* What control does by the clock: idle policies, lifetimes, periodic snapshots, the wakes of
 * evicted sandboxes, and collection. In a cluster, all but the cleanup is left to the leading
 * replica. */
#pragma once

/* A thread, whose argument is the control. */
void *scheduler_run(void *argument);
