/* Doctor's findings on the VMM and its jail. What a running server reports outweighs the settings,
 * since it may have other flags, another PATH and another cgroup. */
#pragma once

#include "cli/setup/requirements.h"
#include "lib/config/config.h"
#include "protocol/node/node_calls.h"

/* The reply to node.runtime, or NULL if the home has no server that answers. */
const struct node_runtime *doctor_ask_server(int home, struct arena *arena);

/* node_dir may be -1, and server NULL. */
void doctor_check_vmm(struct findings *findings, int node_dir, const struct config *config,
                      const struct node_runtime *server);
void doctor_check_protections(struct findings *findings, const struct node_runtime *server);
