/* The last step of setup runs a VM. Its outcome settles which VMM the host uses. */
#pragma once

#include "lib/config/config.h"
#include "protocol/vmm/vmm_build.h"

/* firecracker may be NULL. It is installed only once it has run a VM. If it fails and
 * another VMM does not, that one is used, and setup says why. */
int trial_run(int home, int node_dir, const struct config *config,
              const struct firecracker_binary *firecracker, struct error *err);
