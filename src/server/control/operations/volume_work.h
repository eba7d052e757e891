/* Doing the operations on volumes. They are short and rare, so they need no runner. */
#pragma once

#include "server/control/core/state.h"

/* Does the volume's unfinished operations. If another thread is at them, this waits for it, or
 * without waits returns at once. */
int volume_work_do(struct control *control, const char *volume, bool waits, struct error *err);
int volume_work_do_all(struct control *control, struct error *err);
