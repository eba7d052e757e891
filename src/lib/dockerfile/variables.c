#include "lib/dockerfile/variables.h"

void variables_free(struct variables *variables)
{
    HASH_MAP_FOR_EACH (entry, &variables->values)
        free(entry->value);
    hash_map_free(&variables->values);
}

const char *variables_get(const struct variables *variables, const char *name)
{
    return variables ? hash_map_get(&variables->values, name) : NULL;
}

void variables_set(struct variables *variables, const char *name, const char *value)
{
    auto_free char *replaced = hash_map_get(&variables->values, name);

    hash_map_set(&variables->values, name, value ? text_copy(value) : NULL);
}

void variables_set_all(struct variables *variables, struct text_map pairs)
{
    FOR_EACH (pair, pairs)
        variables_set(variables, pair->key, pair->value);
}

void variables_inherit(struct variables *variables, const struct variables *from)
{
    HASH_MAP_FOR_EACH (entry, &from->values)
        variables_set(variables, entry->key, entry->value);
}

struct text_map variables_list(const struct variables *variables, struct arena *arena)
{
    struct text_pair *pairs = arena_alloc(arena, variables->values.count * sizeof(*pairs));
    size_t count = 0;

    HASH_MAP_FOR_EACH (entry, &variables->values)
        pairs[count++] = (struct text_pair){entry->key, entry->value};
    return (struct text_map){pairs, count};
}
