/* Under berth node, sandboxes run only while a server renews the node's lease. Keepers enforce it.
 * The node records it, and refuses early what they would refuse. */
#pragma once

#include "node/state.h"
#include "protocol/node/node_calls.h"

/* Must be called before any keeper is started. It fails with EBUSY if sandboxes still run that were
 * started with a lease and now would have none, or the reverse. */
int node_lease_start(const struct node *node, bool is_leased, struct error *err);
/* Refuses a call that would run a VM while there is no lease, and any call that comes too late. */
int node_lease_admit(struct call *call, struct optional_integer valid_until_ms, struct error *err);
/* Sets clock_ms, and under berth node also boot and until_ms. */
void node_lease_describe(struct node_info *info);
int node_lease_extend(const struct lease_grant *grant, struct error *err);
