/* Whether the server works, and what its nodes have. */
#pragma once

#include "protocol/node/node_calls.h"
#include "server/control/core/caller.h"

/* 0 if a node is up, its sandboxes are accounted for and work is accepted; else why not. */
int control_ready(struct control *control, struct error *err);
/* What the node says. In a cluster the counts and sizes are sums over the nodes that are up, and
 * the rest is of the first one. */
int control_server_info(struct control *control, struct arena *arena, struct node_info *ret,
                        struct error *err);
