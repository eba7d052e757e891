/* Lists of text, and maps from text to text that keep their order. Searches are linear: a large set
 * belongs in a hash_map. What is added is copied into the arena. */
#pragma once

#include "lib/base/arena.h"

struct text_list {
    LIST_MEMBERS(const char *);
};

/* A list that borrows its items, and lives as long as the enclosing block. */
#define TEXT_LIST(...)                                                                             \
    ((struct text_list){(const char *[]){__VA_ARGS__}, COUNT_OF(((const char *[]){__VA_ARGS__}))})

void text_list_add(struct arena *arena, struct text_list *list, const char *text);
bool text_list_has(struct text_list list, const char *text);

struct text_pair {
    const char *key, *value;
};

struct text_map {
    LIST_MEMBERS(struct text_pair);
};

/* NULL if the key is missing. */
const char *text_map_get(struct text_map map, const char *key);
/* A key that is there already keeps its place. */
void text_map_set(struct arena *arena, struct text_map *map, const char *key, const char *value);
/* Sets each of from's pairs, in time that is linear in the size of both. */
void text_map_merge(struct arena *arena, struct text_map *into, struct text_map from);
