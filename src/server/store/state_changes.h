/* The history of sandboxes' states, which is kept for a week. */
#pragma once

#include "server/store/store.h"

/* In a transaction, before the row is written: notes the standing if it shows anything new. */
int store_note_state(struct store *store, const struct sandbox_status *status, struct error *err);
int store_note_creation(struct store *store, const struct sandbox_record *sandbox,
                        struct error *err);

/* [{sequence, sandbox, name?, state, reason, message?, created_at_ms}], oldest first. A sequence is
 * about its time in microseconds. sandbox may be NULL. */
int store_list_state_changes(struct store *store, const char *project, const char *sandbox,
                             int64_t after, size_t limit, json_t **ret, struct error *err);
