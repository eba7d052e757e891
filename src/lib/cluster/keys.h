/* The files by which a cluster's parts know each other. */
#pragma once

#include <openssl/types.h>

#include "lib/config/config.h"

/* Each member is PEM text. It starts as {0}. */
struct cluster_keys {
    struct buffer ca, chain, key;
};

#define auto_cluster_keys __attribute__((cleanup(cluster_keys_free)))

/* Reads cluster-ca, cluster-cert and cluster-key, which must all be set. */
int cluster_keys_read(const struct config *config, struct cluster_keys *into, struct error *err);
void cluster_keys_free(struct cluster_keys *keys);

/* Reads them, and makes the TLS context with which a node answers its servers. */
int cluster_keys_load_node_trust(const struct config *config, SSL_CTX **ret, struct error *err);

/* Writes ca.pem, server.pem, server.key, node.pem and node.key, and replaces none. The CA's own key
 * is not kept. */
int cluster_keys_make(int dir, struct error *err);
