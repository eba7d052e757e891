/* The node: one for each host. It owns sandbox folders, snapshots, the warm pool and capacity. */
#pragma once

#include "config/config.h"

/* Serves the node protocol on the listener, and returns only if it cannot start. The process
 * must have no other threads. Keepers outlive it. A byte on ready_fd says that it is serving. */
int node_run(int home, const struct config *config, int listener, int ready_fd, struct error *err);

/* Makes the default template's boot snapshot in the default size, so that the first create is
 * quick. A server may be running. */
int node_prepare(int home, const struct config *config, struct error *err);
