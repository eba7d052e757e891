/* What control does with snapshots by itself. */
#pragma once

#include "server/control/core/state.h"

/* For a sandbox whose schedule is due: takes a snapshot, and sets the time of the next. */
int snapshot_work_take_periodic(struct control *control, const char *sandbox, struct error *err);
/* Deletes the snapshots that nothing needs any more, and has the nodes remove their files. */
int snapshot_work_retire(struct control *control, struct error *err);
