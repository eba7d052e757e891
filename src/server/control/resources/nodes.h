/* What an operator asks about the nodes of a cluster. A lone host has none. */
#pragma once

#include "protocol/node/node_calls.h"
#include "server/control/core/caller.h"
#include "server/store/cluster.h"

struct node_summary {
    struct node_row row;
    struct node_holdings holdings;
    const struct node_info *info; /* what the node last said, or NULL if it is not up */
};

struct node_summary_list {
    LIST_MEMBERS(struct node_summary);
};

/* All nodes, or with an id only that one. */
int control_list_nodes(struct control *control, const char *id, struct arena *arena,
                       struct node_summary_list *ret, struct error *err);
/* A draining node gets no new sandboxes, and its running ones move to other nodes. */
int control_drain_node(struct control *control, const char *id, bool draining, struct error *err);
/* Refuses a node that is not lost. */
int control_forget_node(struct control *control, const char *id, struct error *err);
