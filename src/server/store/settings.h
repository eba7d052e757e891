/* The parts of a sandbox's row that its owner sets, and the times at which control acts on them. */
#pragma once

#include "server/store/store.h"

/* ret is zero if there is no such row, or the sandbox is deleted. */
int store_get_inherited(struct store *store, const char *id, struct arena *arena,
                        struct inherited_settings *ret, struct error *err);
int store_change_sandbox(struct store *store, const char *id, const struct sandbox_changes *changes,
                         struct error *err);
/* Moves the times of activity on, never back. A due time of 0 means never. */
int store_put_activity(struct store *store, const char *id, const int64_t at_ms[ACTIVITY_COUNT],
                       int64_t idle_due_at_ms, struct error *err);
/* Writes at most once a second. */
int store_note_access(struct store *store, const char *project, const char *id, struct error *err);
int store_put_snapshot_due(struct store *store, const char *id, int64_t due_at_ms,
                           struct error *err);
