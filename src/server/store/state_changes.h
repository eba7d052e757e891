/* The history of sandboxes' states, which is kept for a week. */
#pragma once

#include "server/store/sandboxes.h"

/* In a transaction, before the row is written: notes the status if its state or reason is new. */
int store_note_state(struct store *store, const struct sandbox_status *status, struct error *err);
int store_note_creation(struct store *store, const struct sandbox_record *sandbox,
                        struct error *err);

/* Oldest first. sandbox may be NULL. */
int store_list_state_changes(struct store *store, const char *project, const char *sandbox,
                             int64_t after, size_t limit, struct arena *arena,
                             struct state_change_list *ret, struct error *err);
