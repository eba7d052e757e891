/* Process, file, port and watcher calls into a sandbox. */
#pragma once

#include "protocol/guest_calls/process.h"
#include "protocol/keeper/stats.h"
#include "server/control/core/caller.h"

/* Makes the call, to which it adds a struct call_target. A call that needs the guest waits for a
 * sandbox that is on its way up, and wakes one whose idle policy says so. */
int control_call(struct control *control, const struct caller *caller, const char *sandbox,
                 struct rpc rpc, struct error *err);
/* The same, but it returns the connection after the first reply. The caller goes on with
 * protocol/channel.h, and closes it. */
int control_stream(struct control *control, const struct caller *caller, const char *sandbox,
                   struct rpc rpc, struct error *err);

/* After the node has said that the sandbox has no VM: true if it will run again by itself. */
bool control_await_return(struct control *control, const struct caller *caller, const char *id);

/* Of a running or paused sandbox. This neither wakes it nor keeps it awake. */
int control_stats(struct control *control, const struct caller *caller, const char *sandbox,
                  struct sandbox_stats *ret, struct error *err);
