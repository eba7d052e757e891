/* Doctor's findings on the VMM and its jail. A running server's word counts before the settings,
 * since it may have other flags, another PATH and another cgroup. */
#pragma once

#include "lib/config/config.h"

/* The reply to node.runtime, or NULL if the home has no server that answers. */
json_t *doctor_ask_server(int home);

/* node_dir may be -1, and server NULL. */
void doctor_check_vmm(json_t *findings, int node_dir, const struct config *config,
                      const json_t *server);
void doctor_check_protections(json_t *findings, const json_t *server);
