/* Who is alive in a cluster, and the leases that follow from it.
 *
 * A node's lease runs for node-lease from a reading of the database that showed the node as ready.
 * So once a replica has seen the node as silent for that long, by its own clock, the node's VMs are
 * frozen and its sandboxes may go elsewhere.
 *
 * Each replica increments a counter in its own row. When that stops changing, the others treat the
 * replica as dead and take over its operations. No two hosts' clocks are ever compared. */
#pragma once

#include "server/control/cluster/cluster.h"
#include "server/control/nodes/node_links.h"

/* One round: raises this replica's counter, and gives up the replicas and nodes that are silent. */
int liveness_look(struct control *control, struct error *err);
/* A thread that repeats it; its argument is the control. */
void *liveness_run(void *argument);

/* Makes a node known that has just answered. Gives its row from before it is reconciled. */
int liveness_greet(struct control *control, const struct node_info *info, struct node_row *ret,
                   struct error *err);
/* Makes the node ready once it is reconciled, unless its status has changed since the greeting. */
int liveness_admit(struct control *control, const struct node_row *greeted, struct error *err);
/* For a node that was just heard: the steady time up to which its lease may run, or 0 for no lease
 * now. Fails if the node must be greeted again. */
int liveness_grant(struct control *control, const char *node, int64_t *ret_until,
                   struct error *err);

/* Whether this replica is the one that does the work which must not be done twice. */
bool liveness_is_leader(struct cluster *cluster);
/* ECANCELED if the database has gone back in time, and the next round has yet to deal with that. */
int liveness_check_database(const struct cluster *cluster, struct store *store, struct error *err);
/* This replica's id, which is new whenever the others have given it up. ret_until, which may be
 * NULL, is the steady time up to which none of them does so. */
struct uuid liveness_self(struct cluster *cluster, int64_t *ret_until);
