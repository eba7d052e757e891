/* What an operator asks about the nodes of a cluster. In direct mode there are none. */
#pragma once

#include "server/control/control.h"

/* [{id, name, status, draining, changed_at_ms, sandboxes, unsafe, pinned, volumes, info?}] as in
 * server/store/cluster.h, where info is what the node last said. id may be NULL. */
int control_list_nodes(struct control *control, const char *id, json_t **ret, struct error *err);
/* A draining node gets no new sandboxes, and its running ones move to others. */
int control_drain_node(struct control *control, const char *id, bool draining, struct error *err);
/* Only a lost one. */
int control_forget_node(struct control *control, const char *id, struct error *err);
