#include "server/control/cluster/cluster.h"

struct cluster *cluster_new(struct text_list node_addresses, int64_t lease_ms)
{
    struct cluster *cluster = alloc_zeroed(sizeof(*cluster));

    cluster->node_addresses = text_list_clone(&node_addresses, &cluster->arena);
    cluster->lease_ms = cluster->longest_lease_ms = lease_ms;
    pthread_mutex_init(&cluster->lock, NULL);
    condition_init(&cluster->copy_ended);
    return cluster;
}

void sightings_free(struct sightings *sightings)
{
    hash_map_free(&sightings->by_id);
    arena_free(&sightings->arena);
}

void cluster_free(struct cluster *cluster)
{
    HASH_MAP_FOR_EACH (entry, &cluster->copying)
        free(entry->value);
    hash_map_free(&cluster->copying);
    sightings_free(&cluster->sightings);
    arena_free(&cluster->arena);
    free(cluster);
}
