/* Moves a home's rows from SQLite to PostgreSQL, a batch at a time. */
#include "protocol/store/table_rows.h"
#include "server/store/cluster.h"
#include "server/store/driver.h"

#define BATCH_SIZE MIB

struct copy {
    struct store *from;
    struct store *to;
    const char *node;
    const char *table;
    struct text_list columns;
    struct arena arena; /* for the names of tables and columns */
    struct table_rows batch;
    struct arena batch_arena;
    int64_t batch_size;
    int result;
    struct error *err;
};

static int run_once(struct store *store, struct query query, struct error *err)
{
    query.is_transient = true;
    return store->driver->run(store, &query, err);
}

static int write_batch(struct copy *copy)
{
    auto_free char *statement =
        text_format("INSERT INTO \"%s\" SELECT * FROM"
                    " json_populate_recordset(CAST(NULL AS \"%s\"), CAST($1 AS JSON))",
                    copy->table, copy->table);
    int result = run_once(copy->to,
                          (struct query){statement, VALUES(JSON(table_rows_message(&copy->batch)))},
                          copy->err);

    arena_free(&copy->batch_arena);
    copy->batch = (struct table_rows){0};
    copy->batch_size = 0;
    return result;
}

static bool add_row(struct row *row, void *context)
{
    struct copy *copy = context;
    struct text_map *values = LIST_ADD(&copy->batch_arena, &copy->batch, {0});

    FOR_EACH (column, copy->columns) {
        const char *value = row_text_copy(row, &copy->batch_arena);

        if (value)
            LIST_ADD(&copy->batch_arena, values, {*column, value});
        copy->batch_size += (int64_t)(strlen(*column) + (value ? strlen(value) : 0));
    }
    if (copy->batch_size >= BATCH_SIZE)
        copy->result = write_batch(copy);
    return copy->result >= 0;
}

static int copy_table(struct copy *copy, struct error *err)
{
    auto_free char *any_row = text_format("SELECT 1 FROM \"%s\" LIMIT 1", copy->table);
    auto_free char *all_rows = text_format("SELECT * FROM \"%s\"", copy->table);
    int found = run_once(copy->to, (struct query){any_row}, err);

    if (found > 0)
        return error_say(err, ENOTEMPTY, "the PostgreSQL database is in use; give an empty one");
    if (found < 0 ||
        sql_list(copy->from, "SELECT name FROM pragma_table_info($1) ORDER BY cid",
                 VALUES(TEXT(copy->table)), &copy->arena, &copy->columns, err) < 0 ||
        run_once(copy->from, (struct query){all_rows, NO_VALUES, add_row, copy}, err) < 0 ||
        copy->result < 0)
        return error_pass(err);
    return write_batch(copy);
}

/* Tables go in the order in which they were made, so each follows those that it refers to. Opening
 * the two stores has given them the same migrations. */
static int copy_tables(struct store *to, void *context, struct error *err)
{
    struct copy *copy = context;
    struct text_list tables = {0};

    if (sql_list(copy->from,
                 "SELECT name FROM sqlite_master WHERE type = 'table' AND name <> 'migrations'"
                 " AND name NOT GLOB 'sqlite_*' ORDER BY rowid",
                 NO_VALUES, &copy->arena, &tables, err) < 0)
        return error_pass(err);
    FOR_EACH (table, tables) {
        copy->table = *table;
        if (copy_table(copy, err) < 0)
            return error_wrap(err, "copy the table %s", copy->table);
    }
    return store_add_node(to, copy->node, "", 0, err) < 0 ? error_pass(err)
                                                          : store_assign_all(to, copy->node, err);
}

static int hold_source(struct store *from, void *context, struct error *err)
{
    struct copy *copy = context;

    return store_transact(copy->to, TRANSACTION_DURABLE, copy_tables, copy, err);
}

int store_copy(struct store *from, struct store *to, const char *node, struct error *err)
{
    if (store_is_shared(from) || !store_is_shared(to))
        return error_say(err, EINVAL, "a store is copied only from SQLite to PostgreSQL");

    struct copy copy = {from, to, node, .err = err};
    int result = store_transact(from, 0, hold_source, &copy, err);

    arena_free(&copy.arena);
    arena_free(&copy.batch_arena);
    return result;
}
