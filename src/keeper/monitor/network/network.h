/* The keeper's side of a sandbox's network: the namespace, the gateway process (started again if
 * it dies) and the dialler that checks each destination once more. Thread-safe.
 *
 * The table of synthetic addresses is the append-only file "names" in dir. Snapshots copy it. */
#pragma once

#include "lib/base/namespaces.h"
#include "lib/netns/namespace.h"
#include "protocol/codec/json.h"

struct network;

/* Takes the namespaces, new or adopted, even if it fails. The network is closed until a policy is
 * set. */
int network_start(int dir, struct namespaces namespaces, struct network **ret, struct error *err);

/* Returns once it is enforced. A bad one leaves the old in force. policy is the gateway's, as in
 * protocol/gateway/packets.h; settings are the operator's, as in docs/protocols.md. */
int network_set_policy(struct network *network, const json_t *policy, const json_t *settings,
                       struct error *err);

/* Ends the gateway and its connections, and starts no other until it is called with false. */
void network_hold(struct network *network, bool holds);

/* {tx_bytes, rx_bytes, active_connections, total_connections, denied_connections, gateway_up} */
json_t *network_counters(struct network *network);

/* Ends the gateway and its connections. Takes NULL. */
void network_stop(struct network *network);
