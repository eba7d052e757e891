/* Decides which part of a cluster may call which. A peer is known by the cluster's CA and its
 * certificate's one use, never by a host name, so a node's key cannot be used to call another node.
 */
#pragma once

#include <openssl/types.h>

#include "lib/base/bytes.h"
#include "lib/base/error.h"

enum cluster_role {
    ROLE_SERVER, /* calls nodes, with clientAuth */
    ROLE_NODE,   /* answers, with serverAuth */
};

/* Makes a TLS context from PEM text. The chain's first certificate must be for this role. */
int trust_new(enum cluster_role role, struct bytes ca, struct bytes chain, struct bytes key,
              SSL_CTX **ret, struct error *err);
