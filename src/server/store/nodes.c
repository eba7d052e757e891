/* The nodes and the replicas of a cluster. */
#include "protocol/store/operation_arguments.h"
#include "server/store/cluster.h"
#include "server/store/sql.h"

static const char *const statuses[] = {"ready", "silent", "lost", "returning"};

const char *node_status_name(enum node_status status)
{
    return statuses[status];
}

static void read_node(struct row *row, struct arena *arena, void *into)
{
    struct node_row *node = into;

    row_id(row, &node->id);
    row_text_into(row, node->name, sizeof(node->name));

    const char *status = row_text(row);
    for (node->status = NODE_READY;
         node->status < NODE_RETURNING && !text_equal(status, statuses[node->status]);)
        node->status++;
    row_expect(row, text_equal(status, statuses[node->status]));
    node->turn = row_integer(row);
    node->draining = row_integer(row);
    node->changed_at_ms = row_integer(row);
    node->old_lease_ms = row_integer(row);
}

static void add_node(struct row *row, struct arena *arena, void *list)
{
    read_node(row, arena, LIST_ADD(arena, (struct node_row_list *)list, {0}));
}

#define SELECT_NODE "SELECT id, name, status, turn, draining, changed_at, old_lease FROM nodes"

int store_list_nodes(struct store *store, struct arena *arena, struct node_row_list *ret,
                     struct error *err)
{
    *ret = (struct node_row_list){0};
    return sql_gather(store, SELECT_NODE " ORDER BY id", NO_VALUES, add_node, arena, ret, err);
}

int store_get_node(struct store *store, const char *id, struct node_row *ret, struct error *err)
{
    return sql_find(store, SELECT_NODE " WHERE id = $1", VALUES(TEXT(id)), read_node, NULL, ret,
                    err);
}

int store_add_node(struct store *store, const char *id, const char *name, int64_t lease_ms,
                   struct error *err)
{
    int64_t now = clock_wall_ms();

    /* The first turn is the time, so that a forgotten node does not repeat its turns. */
    return sql_change(store,
                      "INSERT INTO nodes (id, name, status, turn, draining, changed_at, old_lease)"
                      " VALUES ($1, $2, 'returning', $3, 0, $3, $4)"
                      " ON CONFLICT (id) DO UPDATE SET name = $2, old_lease = $4",
                      VALUES(TEXT(id), TEXT(name), INTEGER(now), INTEGER(lease_ms)), err);
}

int store_turn_node(struct store *store, const struct node_row *node, enum node_status status,
                    struct error *err)
{
    return sql_change(store,
                      "UPDATE nodes SET status = $3, turn = turn + 1, changed_at = $4"
                      " WHERE id = $1 AND turn = $2",
                      VALUES(TEXT(node->id.text), INTEGER(node->turn), TEXT(statuses[status]),
                             INTEGER(clock_wall_ms())),
                      err);
}

int store_put_draining(struct store *store, const char *id, bool draining, struct error *err)
{
    return sql_change(store, "UPDATE nodes SET draining = $2 WHERE id = $1",
                      VALUES(TEXT(id), INTEGER(draining)), err);
}

int store_remove_node(struct store *store, const char *id, struct error *err)
{
    return sql_change(store, "DELETE FROM nodes WHERE id = $1", VALUES(TEXT(id)), err);
}

static void add_replica(struct row *row, struct arena *arena, void *list)
{
    struct replica_row *replica = LIST_ADD(arena, (struct replica_row_list *)list, {0});

    row_text_into(row, replica->id.text, sizeof(replica->id.text));
    replica->beat = row_integer(row);
    replica->lease_ms = row_integer(row);
}

int store_list_replicas(struct store *store, struct arena *arena, struct replica_row_list *ret,
                        struct error *err)
{
    *ret = (struct replica_row_list){0};
    return sql_gather(store, "SELECT id, beat, lease FROM replicas ORDER BY id", NO_VALUES,
                      add_replica, arena, ret, err);
}

int store_add_replica(struct store *store, const char *id, int64_t lease_ms, struct error *err)
{
    return sql_change(store, "INSERT INTO replicas (id, beat, lease) VALUES ($1, 0, $2)",
                      VALUES(TEXT(id), INTEGER(lease_ms)), err);
}

int store_beat(struct store *store, const char *id, struct error *err)
{
    return sql_change(store, "UPDATE replicas SET beat = beat + 1 WHERE id = $1", VALUES(TEXT(id)),
                      err);
}

int store_has_replica(struct store *store, const char *id, struct error *err)
{
    return sql_query(store, "SELECT 1 FROM replicas WHERE id = $1", VALUES(TEXT(id)), NULL, NULL,
                     err);
}

int store_remove_replica(struct store *store, const char *id, int64_t beat, struct error *err)
{
    if (sql_change(store,
                   "UPDATE nodes SET old_lease = (SELECT lease FROM replicas WHERE id = $1)"
                   " WHERE old_lease < (SELECT lease FROM replicas WHERE id = $1)",
                   VALUES(TEXT(id)), err) < 0)
        return error_pass(err);
    return sql_change(store, "DELETE FROM replicas WHERE id = $1 AND beat = $2",
                      VALUES(TEXT(id), INTEGER(beat)), err);
}

static bool read_beats(struct row *row, void *beats)
{
    *(int64_t *)beats = row_integer(row);
    return false;
}

int store_get_heartbeat(struct store *store, int64_t *ret, struct error *err)
{
    *ret = 0;
    return sql_query(store, "SELECT beats FROM heartbeat WHERE id = 1", NO_VALUES, read_beats, ret,
                     err);
}

int store_put_heartbeat(struct store *store, int64_t beats, struct error *err)
{
    return sql_change(store,
                      "INSERT INTO heartbeat (id, beats) VALUES (1, $1) ON CONFLICT (id) DO UPDATE "
                      "SET beats = $1",
                      VALUES(INTEGER(beats)), err);
}

int store_soften_idle_policies(struct store *store, struct error *err)
{
    return sql_change(store,
                      "UPDATE sandboxes SET idle = REPLACE(idle, $1, $2)"
                      " WHERE deleted_at IS NULL AND idle <> REPLACE(idle, $1, $2)",
                      VALUES(TEXT("\"action\":\"delete\""), TEXT("\"action\":\"suspend\"")), err);
}

/* The column arguments holds a JSON object, or null. The mark becomes its first member. */
int store_mark_operations_stale(struct store *store, struct error *err)
{
    return sql_change(
        store,
        "UPDATE operations SET arguments = $1 || CASE WHEN LENGTH(arguments) > 2"
        " THEN ',' || SUBSTR(arguments, 2) ELSE '}' END"
        " WHERE completed_at IS NULL AND kind IN ('create', 'rollback', 'stop', 'kill')"
        " AND COALESCE(arguments, '') NOT LIKE $1 || '%'",
        VALUES(TEXT("{\"" STALE_ARGUMENT "\":true")), err);
}
