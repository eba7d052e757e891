#include "server/store/admin.h"

#include "server/store/sql.h"

int store_list_stored(struct store *store, json_t **ret, struct error *err)
{
    return sql_list(store,
                    "SELECT 'sandboxes/' || id FROM sandboxes WHERE state IN ('running', 'paused', "
                    "'suspended', 'stopped') AND custody = 0"
                    " UNION ALL SELECT 'snapshots/' || id FROM snapshots"
                    "  WHERE state = 'ready' AND deleted_at IS NULL AND copied_at = 0"
                    " UNION ALL SELECT 'volumes/' || id FROM volumes WHERE state = 'available'",
                    NO_VALUES, ret, err);
}

static bool read_count(struct row *row, void *counts)
{
    const char *state = row_text(row);

    json_object_set_new(counts, state, json_integer(row_integer(row)));
    return true;
}

int store_count_states(struct store *store, json_t **ret, struct error *err)
{
    auto_json json_t *counts = json_object();

    if (sql_query(store,
                  "SELECT state, COUNT(*) FROM sandboxes WHERE state <> 'deleted' GROUP BY state",
                  NO_VALUES, read_count, counts, err) < 0)
        return error_pass(err);
    *ret = take_pointer(counts);
    return 0;
}
