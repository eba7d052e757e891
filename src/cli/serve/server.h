/* berth serve and berth node: each holds the listening sockets, and keeps the node and its front
 * running. */
#pragma once

#include "lib/config/config.h"

/* Prints the URL on stdout once requests are answered, and returns 0 when told to stop. Call it
 * before any thread has started. EBUSY, with the reason "already_serving", if another server has
 * the home. Unless config->listen was set by the operator, a taken port gives way to a free one. */
int server_run(int home, const struct config *config, struct error *err);
/* The same with the node listener in place of the API. It prints ADDRESS:PORT. */
int server_run_node(int home, const struct config *config, struct error *err);
