#include "lib/base/hash_map.h"

#include <sys/random.h>

#define PRIME ((UINT64_C(1) << 61) - 1)
#define FIRST_BUCKET_COUNT 16

/* The key's bytes are the coefficients of a polynomial, which is evaluated at the secret seed.
 * Someone who does not know the seed cannot choose keys that collide. */
static struct hash_entry **bucket_of(const struct hash_map *map, const char *key)
{
    uint64_t hash = 0;

    for (const uint8_t *at = (const uint8_t *)key; *at; at++) {
        unsigned __int128 product = (unsigned __int128)(hash + *at) * map->seed;

        hash = (uint64_t)(product & PRIME) + (uint64_t)(product >> 61);
        hash = (hash & PRIME) + (hash >> 61);
    }
    return &map->buckets[hash & (map->bucket_count - 1)];
}

/* The pointer to the key's entry, which is NULL if there is none. The map has buckets. */
static struct hash_entry **find_link(const struct hash_map *map, const char *key)
{
    struct hash_entry **link = bucket_of(map, key);

    while (*link && strcmp((*link)->key, key) != 0)
        link = &(*link)->next_in_bucket;
    return link;
}

static struct hash_entry *find_entry(const struct hash_map *map, const char *key)
{
    return map->buckets && key ? *find_link(map, key) : NULL;
}

static void grow(struct hash_map *map)
{
    if (!map->buckets && getrandom(&map->seed, sizeof(map->seed), 0) != sizeof(map->seed))
        abort();
    map->seed &= PRIME;
    free(map->buckets);
    map->bucket_count = map->bucket_count ? map->bucket_count * 2 : FIRST_BUCKET_COUNT;
    map->buckets = alloc_zeroed(map->bucket_count * sizeof(struct hash_entry *));
    for (struct hash_entry *entry = map->first; entry; entry = entry->next) {
        struct hash_entry **bucket = bucket_of(map, entry->key);

        entry->next_in_bucket = *bucket;
        *bucket = entry;
    }
}

void hash_map_free(struct hash_map *map)
{
    HASH_MAP_FOR_EACH (entry, map)
        free(entry);
    free(map->buckets);
    *map = (struct hash_map){0};
}

bool hash_map_has(const struct hash_map *map, const char *key)
{
    return find_entry(map, key);
}

void *hash_map_get(const struct hash_map *map, const char *key)
{
    const struct hash_entry *entry = find_entry(map, key);

    return entry ? entry->value : NULL;
}

bool hash_map_set(struct hash_map *map, const char *key, void *value)
{
    if (!map->buckets || map->count == map->bucket_count)
        grow(map);

    struct hash_entry **link = find_link(map, key);
    if (*link) {
        (*link)->value = value;
        return false;
    }

    size_t key_size = strlen(key) + 1;
    struct hash_entry *entry = alloc_zeroed(sizeof(*entry) + key_size);
    memcpy(entry->key, key, key_size);
    entry->value = value;
    entry->previous = map->last;
    *(map->last ? &map->last->next : &map->first) = entry;
    map->last = *link = entry;
    map->count++;
    return true;
}

void *hash_map_remove(struct hash_map *map, const char *key)
{
    if (!map->buckets || !key)
        return NULL;

    struct hash_entry **link = find_link(map, key);
    auto_free struct hash_entry *entry = *link;
    if (!entry)
        return NULL;
    *link = entry->next_in_bucket;
    *(entry->previous ? &entry->previous->next : &map->first) = entry->next;
    *(entry->next ? &entry->next->previous : &map->last) = entry->previous;
    map->count--;
    return entry->value;
}
