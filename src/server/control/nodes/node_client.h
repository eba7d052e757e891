/* Calls to a node, which bridge the moments in which it restarts. A node is named by its id, which
 * on a lone host is empty. operations/routing.h finds the node of a sandbox or a project. */
#pragma once

#include "protocol/call.h"
#include "server/control/nodes/node_links.h"

#define NODE_SOCKET "node.sock"
/* For calls that the node answers at once, for those that work through files, and for those that
 * move data to or from the bucket. */
#define QUICK_CALL_TIMEOUT_MS 30000
#define SLOW_CALL_TIMEOUT_MS (5 * 60 * 1000)
#define COPY_TIMEOUT_MS (60 * 60 * 1000)

/* If no node is up, gives one that is starting or restarting a few seconds to be reconciled. */
void node_client_await(struct control *control);

/* These three return a connection. The first two try only once. */
int node_client_dial_address(struct control *control, const char *address, struct error *err);
int node_client_dial(struct control *control, const char *node, struct error *err);
int node_client_connect(struct control *control, const char *node, struct error *err);

int node_client_call(struct control *control, const char *node, struct rpc rpc, int timeout_ms,
                     struct error *err);
/* The same, but it returns the connection after the first reply. */
int node_client_stream(struct control *control, const char *node, struct rpc rpc, int timeout_ms,
                       struct error *err);
/* For a call to each node of node_links_list. It returns 1 with a reply, and 0 if a cluster's node
 * has gone away since. */
int node_client_call_if_up(struct control *control, const char *node, struct rpc rpc,
                           int timeout_ms, struct error *err);
/* Makes such a call to each node, and ignores what they reply. */
int node_client_call_all(struct control *control, struct rpc rpc, struct error *err);

/* Asks the node anew what node_link_info gives. */
int node_client_refresh(struct control *control, const char *node, struct error *err);
/* Refuses with the reason "no_capacity" while a lone host is short of memory or disk. */
int node_client_check_shortage(struct control *control, struct error *err);
