/* The monitor's side of a sandbox's network. It starts the dialler, and a gateway whenever there is
 * none, and gives both the policy. It reads no byte from the gateway. Thread-safe. */
#pragma once

#include "lib/base/namespaces.h"
#include "lib/vmm/cgroup.h"
#include "protocol/keeper/calls.h"
#include "protocol/keeper/stats.h"

struct network;

/* Takes the namespaces, new or adopted, even if it fails, and borrows the cgroup. The network is
 * closed until a policy is set. The dialler dies with the calling thread. */
int network_start(int dir, struct namespaces namespaces, const struct cgroup_entry *cgroup,
                  struct network **ret, struct error *err);

/* Returns once the policy is enforced. A bad one leaves the old in force. */
int network_set_policy(struct network *network, const struct vm_policy *policy, struct error *err);

/* Ends the gateway and its connections, and starts no other until it is called with false. It waits
 * for nothing. */
void network_hold(struct network *network, bool holds);

/* It fails if the dialler could not start. */
int network_count(struct network *network, struct network_counters *ret, struct error *err);

/* Ends the gateway, the dialler and all connections. Takes NULL. */
void network_stop(struct network *network);
