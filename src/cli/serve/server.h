/* berth serve and berth node. Each holds the listening sockets, and keeps two children running: the
 * node, and the API or the node listener. */
#pragma once

#include "lib/config/config.h"

/* Prints the URL on stdout once requests are answered, and returns 0 when told to stop. Call it
 * before any thread has started. EBUSY, with REASON_ALREADY_SERVING, if another server has
 * the home. Unless config->listen was set by the operator, a taken port gives way to a free one. */
int server_run(int home, const struct config *config, struct error *err);
/* The same with the node listener in place of the API. It prints ADDRESS:PORT. */
int server_run_node(int home, const struct config *config, struct error *err);
