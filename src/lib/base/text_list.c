#include "lib/base/text_list.h"

#include "lib/base/hash_map.h"

void text_list_add(struct arena *arena, struct text_list *list, const char *text)
{
    LIST_ADD(arena, list, arena_text(arena, text));
}

bool text_list_has(struct text_list list, const char *text)
{
    FOR_EACH (item, list) {
        if (text_equal(*item, text))
            return true;
    }
    return false;
}

static struct text_pair *find_pair(struct text_map map, const char *key)
{
    FOR_EACH (pair, map) {
        if (text_equal(pair->key, key))
            return pair;
    }
    return NULL;
}

const char *text_map_get(struct text_map map, const char *key)
{
    const struct text_pair *pair = find_pair(map, key);

    return pair ? pair->value : NULL;
}

void text_map_set(struct arena *arena, struct text_map *map, const char *key, const char *value)
{
    struct text_pair *pair = find_pair(*map, key);

    if (!pair)
        pair = LIST_ADD(arena, map, {arena_text(arena, key)});
    pair->value = arena_text(arena, value);
}

void text_map_merge(struct arena *arena, struct text_map *into, struct text_map from)
{
    auto_hash_map struct hash_map places = {0};
    size_t most = into->count + from.count;
    struct text_map merged = {arena_alloc(arena, most * sizeof(struct text_pair)), 0, most};

    FOR_EACH (pair, *into)
        hash_map_set(&places, pair->key, LIST_ADD(arena, &merged, *pair));
    FOR_EACH (pair, from) {
        struct text_pair *place = hash_map_get(&places, pair->key);

        if (!place)
            place = LIST_ADD(arena, &merged, {arena_text(arena, pair->key)});
        place->value = arena_text(arena, pair->value);
    }
    *into = merged;
}
