#include "server/store/admin.h"

#include "server/store/sql.h"

int store_list_stored(struct store *store, struct arena *arena, struct text_list *ret,
                      struct error *err)
{
    return sql_list(store,
                    "SELECT 'sandboxes/' || id FROM sandboxes WHERE state IN ('running', 'paused', "
                    "'suspended', 'stopped') AND custody = 0"
                    " UNION ALL SELECT 'snapshots/' || id FROM snapshots"
                    "  WHERE state = 'ready' AND deleted_at IS NULL AND copied_at = 0"
                    " UNION ALL SELECT 'volumes/' || id FROM volumes WHERE state = 'available'",
                    NO_VALUES, arena, ret, err);
}

static bool read_count(struct row *row, void *counts)
{
    enum sandbox_state state = SANDBOX_DELETED;

    row_expect(row, sandbox_state_parse(row_text(row), &state));
    ((int64_t *)counts)[state] = row_integer(row);
    return true;
}

int store_count_states(struct store *store, int64_t ret[SANDBOX_STATE_COUNT], struct error *err)
{
    memset(ret, 0, SANDBOX_STATE_COUNT * sizeof(*ret));
    return sql_query(
        store, "SELECT state, COUNT(*) FROM sandboxes WHERE state <> 'deleted' GROUP BY state",
        NO_VALUES, read_count, ret, err);
}
