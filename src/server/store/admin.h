/* The store as a whole. */
#pragma once

#include "server/store/store.h"

/* Writes a consistent copy under that name in the store's folder, and holds up no other use.
 * A shared store refuses with EOPNOTSUPP. */
int store_stage(struct store *store, const char *name, struct error *err);
/* An array of texts, empty if the database is sound. */
int store_verify(struct store *store, json_t **ret, struct error *err);
/* An array of "FOLDER/ID": what the node must have. */
int store_list_stored(struct store *store, json_t **ret, struct error *err);
/* {STATE: COUNT} of all projects' sandboxes. */
int store_count_states(struct store *store, json_t **ret, struct error *err);
