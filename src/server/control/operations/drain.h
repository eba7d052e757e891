/* Moving the running sandboxes off a cluster's nodes that are draining. */
#pragma once

#include "server/control/core/state.h"

/* Suspends a few sandboxes of each such node. They wake on others once they are in the bucket. */
int drain_nodes(struct control *control, struct error *err);
