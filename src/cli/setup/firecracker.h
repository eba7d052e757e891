#pragma once

#include "cli/setup/setup.h"

/* On a host with KVM, gives the build of Firecracker to try: the one that the options name, the one
 * that the host uses, or else the pinned release. Elsewhere it gives none, or refuses what the
 * options name. */
int setup_firecracker(int node_dir, const struct config *config,
                      const struct setup_options *options, json_t **ret, struct error *err);
