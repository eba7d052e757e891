/* The node: one for each host. It owns sandbox folders, snapshots, the warm pool and capacity. */
#pragma once

#include "lib/config/config.h"
#include "protocol/config/task_request.h"

/* Serves the node protocol on the listener, and returns only if it cannot start. The process
 * must have no other threads. Keepers outlive it. A byte on ready_fd says that it is serving.
 * is_leased is for a cluster's node; see node/sandbox/node_lease.h. */
int node_run(int home, const struct config *config, bool is_leased, int listener, int ready_fd,
             struct error *err);

/* Makes the default template's boot snapshot for that VMM, so that the first create is quick,
 * and runs a command in a VM restored from it. A server may be running. */
int node_try(int home, const struct config *config, const struct vmm_build *vmm, struct error *err);

/* Gives the bucket what this home has. A server may be running. The process must have no other
 * threads. */
int node_publish(int home, const struct config *config, enum publishing what, struct error *err);

/* 1 if the bucket has a kernel and the base template, 0 if it lacks either. */
int node_bucket_is_set_up(const struct config *config, struct error *err);

/* As bucket_mark_migrate. The home must have a bucket, and no server. */
int node_encrypt_bucket(int home, const struct config *config, bool trusts_bucket,
                        struct error *err);
