/* Diffs, and file calls on a disk that no guest has mounted. A helper VM does both on copies. */
#pragma once

#include "node/state.h"
#include "protocol/guest_calls/target.h"

/* Serves a file call from a copy of the disk of the target's snapshot or sandbox. */
int diff_serve_file_call(const struct node *node, const struct call_target *target,
                         struct call *call, struct error *err);
