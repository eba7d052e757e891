/* What a replica of a cluster holds in memory beyond struct control. */
#pragma once

#include "server/control/core/state.h"

/* For each node and replica: since when this replica has seen its row unchanged. */
struct sightings {
    struct hash_map by_id;
    struct arena arena;
};

struct cluster {
    struct text_list node_addresses; /* HOST:PORT, from the settings */
    struct arena arena;
    int64_t lease_ms;
    pthread_t liveness_thread, discovery_thread;
    bool has_liveness_thread, has_discovery_thread;

    /* Only the liveness thread uses these two. */
    int64_t longest_lease_ms; /* that any replica has been seen to give */
    struct sightings sightings;

    _Atomic int64_t heartbeat; /* the database's, as last seen */
    _Atomic uint64_t rewinds;  /* how often the database has gone back in time under this replica */

    pthread_mutex_t lock; /* for the rest */
    struct uuid self;     /* this replica's id */
    int64_t self_until;   /* no other replica gives this one up before this steady time */
    bool leads;
    /* What is not to be copied to the bucket now: from its id to a deadline on the heap. */
    struct hash_map copying;
    int copy_count;
    pthread_cond_t copy_ended;
};

struct cluster *cluster_new(struct text_list node_addresses, int64_t lease_ms);
/* The cluster's threads must have ended. */
void cluster_free(struct cluster *cluster);
void sightings_free(struct sightings *sightings);
