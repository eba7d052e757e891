/* Giving a node of a cluster its lease, for as long as this replica follows it. */
#pragma once

#include "server/control/nodes/node_links.h"

/* It starts with its link, and an fd of -1. */
struct node_lease {
    struct node_link *link;
    int fd; /* the connection of node.lease */
    struct node_row greeted;
    uint64_t rewinds; /* of the database, at the greeting */
    int64_t renew_at;
};

#define auto_node_lease __attribute__((cleanup(node_lease_close)))

void node_lease_close(struct node_lease *lease);

/* Learns the node's id, and makes it known in the database. The node gets no lease yet. */
int node_lease_greet(struct node_lease *lease, struct error *err);
/* Once its sandboxes are reconciled: makes the node ready, and gives it its first lease. */
int node_lease_admit(struct node_lease *lease, struct error *err);
int node_lease_renew(struct node_lease *lease, struct error *err);
/* Fails if the database has gone back in time since the greeting, so that the node must be
 * reconciled again. */
int node_lease_check_database(const struct node_lease *lease, struct error *err);
