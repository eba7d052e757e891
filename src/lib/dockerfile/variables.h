/* The names and values that ARG, ENV or LABEL set, in the order in which the names first came.
 * A value is freed when it is replaced, so a Dockerfile cannot fill memory by setting one name
 * again and again. It starts as {0}. */
#pragma once

#include "lib/base/hash_map.h"
#include "lib/base/text_list.h"

struct variables {
    struct hash_map values;
};

#define auto_variables __attribute__((cleanup(variables_free)))

void variables_free(struct variables *variables);

/* NULL if the name is missing or has no value. variables may be NULL. */
const char *variables_get(const struct variables *variables, const char *name);
/* Copies the name and the value, which may be NULL. */
void variables_set(struct variables *variables, const char *name, const char *value);
void variables_set_all(struct variables *variables, struct text_map pairs);
void variables_inherit(struct variables *variables, const struct variables *from);

/* The map borrows the names and values, and its items are never NULL. */
struct text_map variables_list(const struct variables *variables, struct arena *arena);
