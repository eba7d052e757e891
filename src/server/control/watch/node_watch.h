/* A thread for each address of a node follows that node's node.watch, so that each state shown is
 * true. Whenever the node comes up, its full list of sandboxes is reconciled with the store. In a
 * cluster the thread also renews the node's lease. */
#pragma once

#include "server/control/nodes/node_links.h"

/* Starts a thread for each address in the set that has none, and lets those of other addresses end.
 * A lone host's one address is "". */
int node_watch_set_addresses(struct control *control, const struct hash_map *addresses,
                             struct error *err);
/* Waits for all the threads, once control is closing and nothing starts new ones. */
void node_watch_await_all(struct control *control);
