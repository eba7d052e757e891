#pragma once

#include "setup/setup.h"

/* On a host with KVM, gives the node a Firecracker: the one that the options name, or else the
 * pinned release if it has none. Elsewhere it does nothing, or refuses what the options name. */
int setup_firecracker(int node_dir, const struct config *config,
                      const struct setup_options *options, struct error *err);
