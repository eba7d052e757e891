/* The store as a whole. */
#pragma once

#include "server/store/store.h"

/* Writes a consistent copy under that name in the store's folder, and holds up no other use.
 * A shared store refuses with EOPNOTSUPP. */
int store_stage(struct store *store, const char *name, struct error *err);
/* Gives what is wrong with the database, which is nothing if it is sound. */
int store_verify(struct store *store, struct arena *arena, struct text_list *ret,
                 struct error *err);
/* What a node must have, each as FOLDER/ID. */
int store_list_stored(struct store *store, struct arena *arena, struct text_list *ret,
                      struct error *err);
/* The sandboxes of all projects, indexed by their state. Deleted ones are not counted. */
int store_count_states(struct store *store, int64_t ret[SANDBOX_STATE_COUNT], struct error *err);
