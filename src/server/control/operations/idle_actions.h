/* Acting on idle policies. The store has the last known activity, and a sandbox's keeper is asked
 * for newer only when that says an action is due. */
#pragma once

#include "server/control/core/state.h"

/* Takes the action that is due, if any, and sets the time of the next look. */
int idle_check_sandbox(struct control *control, const char *id, struct error *err);
/* After a call found the sandbox not running: wakes it if its policy says so. True if it is on its
 * way up now. */
bool idle_wake(struct control *control, const struct caller *caller, const char *id,
               bool for_command);
