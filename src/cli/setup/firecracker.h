#pragma once

#include "cli/setup/setup.h"
#include "protocol/vmm/vmm_build.h"

/* On a host with KVM, gives the Firecracker binary to try: the one that the options name, the one
 * that the host uses, or else the pinned release. Elsewhere it leaves ret as it is, or refuses what
 * the options name. */
int setup_firecracker(int node_dir, const struct config *config,
                      const struct setup_options *options, struct firecracker_binary *ret,
                      struct error *err);
