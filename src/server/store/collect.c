#include "server/store/sql.h"

#define HISTORY_MS ((int64_t)7 * 24 * 3600 * 1000)
/* Requests get their turn between batches. */
#define BATCH_ROWS 200

/* $1 is now, $2 the start of the history that is kept, $3 the size of a batch. */
static const char *const sweeps[] = {
    "DELETE FROM attach_tokens WHERE hash IN"
    " (SELECT hash FROM attach_tokens WHERE expires_at <= $1 LIMIT $3)",

    "DELETE FROM sessions WHERE id IN (SELECT id FROM sessions WHERE expires_at <= $1 LIMIT $3)",

    "DELETE FROM sessions WHERE id IN (SELECT id FROM sessions WHERE start IS NOT NULL"
    " AND NOT EXISTS (SELECT 1 FROM attach_tokens WHERE session = sessions.id) LIMIT $3)",

    "DELETE FROM receipts WHERE (project, key_hash) IN"
    " (SELECT project, key_hash FROM receipts WHERE expires_at <= $1 LIMIT $3)",

    "DELETE FROM builds WHERE id IN"
    " (SELECT id FROM builds WHERE updated_at <= CAST($1 AS BIGINT) - 3600000 LIMIT $3)",

    "DELETE FROM operations WHERE id IN"
    " (SELECT id FROM operations WHERE completed_at <= $2 LIMIT $3)",

    "DELETE FROM state_changes WHERE sequence IN"
    " (SELECT sequence FROM state_changes WHERE sequence <= CAST($2 AS BIGINT) * 1000 ORDER BY "
    "sequence LIMIT $3)",

    /* The rows of deleted snapshots and sandboxes stay for as long as anything descends from them.
     */
    "DELETE FROM snapshots WHERE id IN (SELECT id FROM snapshots WHERE deleted_at <= $2"
    " AND has_files = 0 AND NOT EXISTS (SELECT 1 FROM sandboxes WHERE origin = snapshots.id)"
    " LIMIT $3)",

    "DELETE FROM sandboxes WHERE id IN (SELECT id FROM sandboxes WHERE deleted_at <= $2"
    " AND NOT EXISTS (SELECT 1 FROM snapshots WHERE sandbox = sandboxes.id)"
    " AND NOT EXISTS (SELECT 1 FROM operations"
    "  WHERE sandbox = sandboxes.id AND completed_at IS NULL) LIMIT $3)",
};

int store_collect(struct store *store, int64_t now_ms, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(sweeps);) {
        int removed = sql_change(
            store, sweeps[i],
            VALUES(INTEGER(now_ms), INTEGER(now_ms - HISTORY_MS), INTEGER(BATCH_ROWS)), err);

        if (removed < 0)
            return removed;
        if (removed < BATCH_ROWS)
            i++;
        else
            clock_sleep_ms(1);
    }
    return 0;
}
