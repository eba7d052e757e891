/* A message that is stored with a database column for each field, named by the field's key.
 *
 * A number or a flag needs a BIGINT column. Any other field needs a TEXT column, which holds text
 * and enums as they are, and the rest as JSON. A field that is left out is null. All values cross
 * this interface as text, with NULL for null. */
#pragma once

#include "protocol/codec/codec.h"

#define COLUMN_LIMIT 32

struct column {
    const char *name;
    bool is_integer;
};

/* Returns the number of columns. */
size_t columns_of_schema(const struct schema *schema, struct column ret[COLUMN_LIMIT]);

/* The values are in the same order. */
void columns_encode(struct message message, struct arena *arena, const char *ret[COLUMN_LIMIT]);
int columns_decode(const char *const values[COLUMN_LIMIT], struct arena *arena, struct message ret,
                   struct error *err);
