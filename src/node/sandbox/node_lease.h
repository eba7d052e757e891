/* Under berth node, sandboxes run only while a server renews the node's lease. Keepers enforce it;
 * the node records it, and refuses early what they would refuse. */
#pragma once

#include "node/state.h"

/* Before any keeper is started. EBUSY if sandboxes still run that were started the other way. */
int node_lease_start(const struct node *node, bool is_leased, struct error *err);
/* Refuses a call that would run a VM, if there is no lease, and any that is past its
 * valid_until_ms. */
int node_lease_admit(const json_t *request, struct error *err);
/* Sets clock_ms, and under berth node also boot and until_ms. */
void node_lease_describe(json_t *into);
/* grant is {until_ms?, boot?}. */
int node_lease_extend(const json_t *grant, struct error *err);
