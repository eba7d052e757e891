/* A map from text to pointers, which keeps the order of insertion. It starts as {0}, copies its
 * keys and does not own its values. Its hash is seeded, so hostile keys cannot make it slow. */
#pragma once

#include "lib/base/memory.h"

struct hash_entry {
    struct hash_entry *next, *previous; /* in the order of insertion */
    struct hash_entry *next_in_bucket;
    void *value;
    char key[];
};

struct hash_map {
    struct hash_entry **buckets, *first, *last;
    size_t count, bucket_count;
    uint64_t seed;
};

#define auto_hash_map __attribute__((cleanup(hash_map_free)))

/* Leaves the map empty and ready for more. */
void hash_map_free(struct hash_map *map);

/* A NULL key is in no map. */
bool hash_map_has(const struct hash_map *map, const char *key);
void *hash_map_get(const struct hash_map *map, const char *key);
/* True if the key is new. A set is a map whose values are NULL. */
bool hash_map_set(struct hash_map *map, const char *key, void *value);
/* Returns the value that the key had, or NULL. */
void *hash_map_remove(struct hash_map *map, const char *key);

/* The body may remove the current entry, and no other. */
#define HASH_MAP_FOR_EACH(entry, map)                                                              \
    for (struct hash_entry *entry = (map)->first, *entry##_next = NULL;                            \
         entry && (entry##_next = entry->next, true); entry = entry##_next)
