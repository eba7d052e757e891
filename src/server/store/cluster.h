/* What replicas of a cluster share besides the objects themselves: who is alive, and what is where.
 * No time in here is compared between hosts; a replica goes by how long it has seen a row
 * unchanged. */
#pragma once

#include "protocol/node/remote_calls.h"
#include "server/store/store.h"

#define COPY_KEY_SIZE 160
/* A sandbox that is to go on from a snapshot has this and the snapshot's id as its copy's key. */
#define SNAPSHOT_KEY_PREFIX "snapshot:"

enum node_status {
    NODE_READY,
    NODE_SILENT,    /* a replica cannot reach it, so none renews its lease */
    NODE_LOST,      /* its lease has surely run out, and its sandboxes may go elsewhere */
    NODE_RETURNING, /* it is back, and the sandboxes that went elsewhere are being removed */
};

const char *node_status_name(enum node_status status);

struct node_row {
    struct uuid id;
    char name[CLASS_SIZE];
    enum node_status status;
    int64_t turn; /* rises with each change of status */
    bool draining;
    int64_t changed_at_ms;
    int64_t old_lease_ms; /* the longest lease that it may hold from replicas that are gone */
};

/* What the database has on a node. */
struct node_holdings {
    int64_t sandboxes;
    /* The sandboxes and snapshots that only this node has, less failed and pinned sandboxes. */
    int64_t unsafe;
    int64_t pinned; /* the sandboxes that have volumes, and so cannot leave */
    int64_t volumes;
};

struct node_row_list {
    LIST_MEMBERS(struct node_row);
};

/* In the order of their ids. */
int store_list_nodes(struct store *store, struct arena *arena, struct node_row_list *ret,
                     struct error *err);
int store_get_node(struct store *store, const char *id, struct node_row *ret, struct error *err);
/* Adds a new node as returning. Of a known one it notes the name and what is left of its lease. */
int store_add_node(struct store *store, const char *id, const char *name, int64_t lease_ms,
                   struct error *err);
/* Changes the node's status and returns 1, unless its turn has changed since the row was read. */
int store_turn_node(struct store *store, const struct node_row *node, enum node_status status,
                    struct error *err);
int store_put_draining(struct store *store, const char *id, bool draining, struct error *err);
int store_remove_node(struct store *store, const char *id, struct error *err);

struct replica_row {
    struct uuid id;
    int64_t beat;     /* the replica raises it for as long as it lives */
    int64_t lease_ms; /* the length of the leases that it gives to nodes */
};

struct replica_row_list {
    LIST_MEMBERS(struct replica_row);
};

/* In the order of their ids. */
int store_list_replicas(struct store *store, struct arena *arena, struct replica_row_list *ret,
                        struct error *err);
int store_add_replica(struct store *store, const char *id, int64_t lease_ms, struct error *err);
/* These two return 0 if the replica has no row. */
int store_beat(struct store *store, const char *id, struct error *err);
int store_has_replica(struct store *store, const char *id, struct error *err);
/* Removes the replica unless its beat has changed. Each node is taken to hold a lease from it. */
int store_remove_replica(struct store *store, const char *id, int64_t beat, struct error *err);

/* The heartbeat counts the beats of all replicas, so only a database that has gone back in time has
 * a lower one than was seen before. */
int store_get_heartbeat(struct store *store, int64_t *ret, struct error *err);
int store_put_heartbeat(struct store *store, int64_t beats, struct error *err);
/* Makes every idle policy and time limit suspend where it would delete. Gives the number changed.
 */
int store_soften_idle_policies(struct store *store, struct error *err);
/* Sets STALE_ARGUMENT in the unfinished operations that could destroy later work if they were done
 * a second time. */
int store_mark_operations_stale(struct store *store, struct error *err);

/* A sandbox's state in the bucket. */
struct bucket_copy {
    char key[COPY_KEY_SIZE];     /* empty if there is none */
    char host_class[CLASS_SIZE]; /* empty if it has no memory */
    int64_t at_ms;
};

int store_get_copy(struct store *store, const char *sandbox, struct bucket_copy *ret,
                   struct error *err);
int store_put_copy(struct store *store, const char *sandbox, const struct bucket_copy *copy,
                   struct error *err);
/* The bucket loses a sandbox's state only once the database says that a later one has replaced it,
 * or that the sandbox is deleted. That the database does not name a state is no such proof. */
int store_add_replaced_copy(struct store *store, const char *sandbox, const char *key,
                            struct error *err);
int store_is_copy_obsolete(struct store *store, const char *sandbox, const char *key,
                           struct error *err);
/* Forgets a replaced copy, once the bucket has removed it. */
int store_remove_replaced_copy(struct store *store, const char *sandbox, const char *key,
                               struct error *err);
int store_put_snapshot_copy(struct store *store, const char *snapshot, const char *host_class,
                            struct error *err);
/* In the transaction that finishes the snapshot. */
int store_put_snapshot_node(struct store *store, const char *snapshot, const char *node,
                            struct error *err);
/* 1 with the sandbox's newest snapshot that is in the bucket. */
int store_find_copied_snapshot(struct store *store, const char *sandbox, struct uuid *ret,
                               struct error *err);

/* A sandbox's state or a snapshot that only its node has. */
struct uncopied {
    bool is_snapshot;
    struct uuid id, node;
};

struct uncopied_list {
    LIST_MEMBERS(struct uncopied);
};

/* Those that a ready node could copy to the bucket now, oldest first. */
int store_list_uncopied(struct store *store, size_t limit, struct arena *arena,
                        struct uncopied_list *ret, struct error *err);
/* All that the bucket must keep. */
int store_list_copies(struct store *store, struct arena *arena, struct named_bundles *ret,
                      struct error *err);

int store_measure_node(struct store *store, const char *node, struct node_holdings *ret,
                       struct error *err);
/* Gives the node everything that has no node yet, as when a home moves into a cluster. */
int store_assign_all(struct store *store, const char *node, struct error *err);
/* 1 if any project has the volume. */
int store_has_volume(struct store *store, const char *id, struct error *err);
