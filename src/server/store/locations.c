/* Which node has what, and what the bucket has. */
#include "server/store/cluster.h"
#include "server/store/sql.h"

static bool read_copy(struct row *row, void *context)
{
    struct bucket_copy *copy = context;

    row_text_into(row, copy->key, sizeof(copy->key));
    row_text_into(row, copy->host_class, sizeof(copy->host_class));
    copy->at_ms = row_integer(row);
    return false;
}

int store_get_copy(struct store *store, const char *sandbox, struct bucket_copy *ret,
                   struct error *err)
{
    *ret = (struct bucket_copy){0};
    return sql_query(store, "SELECT copy_key, copy_class, copied_at FROM sandboxes WHERE id = $1",
                     VALUES(TEXT(sandbox)), read_copy, ret, err);
}

int store_put_copy(struct store *store, const char *sandbox, const struct bucket_copy *copy,
                   struct error *err)
{
    return sql_change(
        store, "UPDATE sandboxes SET copy_key = $2, copy_class = $3, copied_at = $4 WHERE id = $1",
        VALUES(TEXT(sandbox), TEXT(copy->key), TEXT(copy->host_class), INTEGER(copy->at_ms)), err);
}

int store_add_replaced_copy(struct store *store, const char *sandbox, const char *key,
                            struct error *err)
{
    if (!text_starts_with(key, "sandboxes/"))
        return 0;
    return sql_change(
        store,
        "INSERT INTO replaced_copies (sandbox, copy_key) VALUES ($1, $2) ON CONFLICT DO NOTHING",
        VALUES(TEXT(sandbox), TEXT(key)), err);
}

int store_is_copy_obsolete(struct store *store, const char *sandbox, const char *key,
                           struct error *err)
{
    return sql_query(
        store,
        "SELECT 1 FROM sandboxes WHERE id = $1 AND (deleted_at IS NOT NULL OR first_copy_key > $2"
        " OR EXISTS (SELECT 1 FROM replaced_copies r WHERE r.sandbox = $1 AND r.copy_key = $2))",
        VALUES(TEXT(sandbox), TEXT(key)), NULL, NULL, err);
}

int store_remove_replaced_copy(struct store *store, const char *sandbox, const char *key,
                               struct error *err)
{
    return sql_change(store, "DELETE FROM replaced_copies WHERE sandbox = $1 AND copy_key = $2",
                      VALUES(TEXT(sandbox), TEXT(key)), err);
}

int store_put_snapshot_copy(struct store *store, const char *snapshot, const char *host_class,
                            struct error *err)
{
    return sql_change(store, "UPDATE snapshots SET copy_class = $2, copied_at = $3 WHERE id = $1",
                      VALUES(TEXT(snapshot), TEXT(host_class), INTEGER(clock_wall_ms())), err);
}

int store_put_snapshot_node(struct store *store, const char *snapshot, const char *node,
                            struct error *err)
{
    return sql_change(store, "UPDATE snapshots SET node = $2 WHERE id = $1",
                      VALUES(TEXT(snapshot), TEXT(node)), err);
}

static bool read_id(struct row *row, void *id)
{
    row_id(row, id);
    return false;
}

int store_find_copied_snapshot(struct store *store, const char *sandbox, struct uuid *ret,
                               struct error *err)
{
    return sql_query(store,
                     "SELECT id FROM snapshots WHERE sandbox = $1 AND copied_at > 0"
                     " AND deleted_at IS NULL ORDER BY id DESC LIMIT 1",
                     VALUES(TEXT(sandbox)), read_id, ret, err);
}

static void add_uncopied(struct row *row, struct arena *arena, void *list)
{
    struct uncopied *item = LIST_ADD(arena, (struct uncopied_list *)list, {0});

    item->is_snapshot = text_equal(row_text(row), "snapshot");
    row_id(row, &item->id);
    row_id(row, &item->node);
}

#define ON_READY_NODE " AND node IN (SELECT id FROM nodes WHERE status = 'ready')"

int store_list_uncopied(struct store *store, size_t limit, struct arena *arena,
                        struct uncopied_list *ret, struct error *err)
{
    *ret = (struct uncopied_list){0};
    return sql_gather(store,
                      "SELECT 'sandbox', id, node, updated_at FROM sandboxes"
                      " WHERE node <> '' AND custody = 0 AND volumes IS NULL"
                      " AND state IN ('suspended', 'stopped')" ON_READY_NODE
                      " UNION ALL SELECT 'snapshot', id, node, created_at FROM snapshots"
                      " WHERE node <> '' AND copied_at = 0 AND has_files = 1"
                      " AND state = 'ready'" ON_READY_NODE " ORDER BY 4 LIMIT $1",
                      VALUES(INTEGER((int64_t)limit)), add_uncopied, arena, ret, err);
}

int store_list_copies(struct store *store, struct arena *arena, struct named_bundles *ret,
                      struct error *err)
{
    if (sql_list(store,
                 "SELECT copy_key FROM sandboxes WHERE copy_key <> '' AND deleted_at IS NULL"
                 " AND copy_key NOT LIKE '" SNAPSHOT_KEY_PREFIX "%'",
                 NO_VALUES, arena, &ret->keys, err) < 0)
        return error_pass(err);
    return sql_list_ids(store, "SELECT id FROM snapshots WHERE has_files = 1", NO_VALUES, arena,
                        &ret->snapshots, err);
}

#define OF_NODE " FROM sandboxes WHERE node <> '' AND deleted_at IS NULL AND node = $1"

static bool read_holdings(struct row *row, void *context)
{
    struct node_holdings *holdings = context;

    holdings->sandboxes = row_integer(row);
    holdings->unsafe = row_integer(row);
    holdings->pinned = row_integer(row);
    holdings->volumes = row_integer(row);
    return false;
}

int store_measure_node(struct store *store, const char *node, struct node_holdings *ret,
                       struct error *err)
{
    return sql_query(store,
                     "SELECT (SELECT COUNT(*)" OF_NODE "),"
                     " (SELECT COUNT(*)" OF_NODE " AND custody = 0 AND volumes IS NULL"
                     " AND state <> 'failed')"
                     " + (SELECT COUNT(*) FROM snapshots WHERE node <> '' AND copied_at = 0"
                     "    AND has_files = 1 AND node = $1 AND state = 'ready'),"
                     " (SELECT COUNT(*)" OF_NODE " AND volumes IS NOT NULL),"
                     " (SELECT COUNT(*) FROM volumes WHERE node = $1)",
                     VALUES(TEXT(node)), read_holdings, ret, err);
}

int store_assign_all(struct store *store, const char *node, struct error *err)
{
    static const char *const statements[] = {"UPDATE sandboxes SET node = $1 WHERE node = ''",
                                             "UPDATE snapshots SET node = $1 WHERE node = ''",
                                             "UPDATE volumes SET node = $1 WHERE node = ''"};

    for (size_t i = 0; i < COUNT_OF(statements); i++) {
        if (sql_change(store, statements[i], VALUES(TEXT(node)), err) < 0)
            return error_pass(err);
    }
    return 0;
}

int store_has_volume(struct store *store, const char *id, struct error *err)
{
    return sql_query(store, "SELECT 1 FROM volumes WHERE id = $1", VALUES(TEXT(id)), NULL, NULL,
                     err);
}
