/* Moves a home's rows from SQLite to PostgreSQL, a batch of JSON objects at a time. */
#include "server/store/cluster.h"
#include "server/store/driver.h"

#define BATCH_SIZE MIB

struct copy {
    struct store *from;
    struct store *to;
    const char *node;
    const char *table;
    json_t *columns;
    json_t *batch;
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
    int result =
        run_once(copy->to, (struct query){statement, VALUES(JSON(copy->batch))}, copy->err);

    json_array_clear(copy->batch);
    copy->batch_size = 0;
    return result;
}

static bool add_row(struct row *row, void *context)
{
    struct copy *copy = context;
    json_t *object = json_object();

    for (size_t i = 0; i < json_array_size(copy->columns); i++) {
        const char *column = json_string_value(json_array_get(copy->columns, i));

        row_text_to(row, object, column);
        copy->batch_size +=
            (int64_t)(strlen(column) + json_string_length(json_object_get(object, column)));
    }
    json_array_append_new(copy->batch, object);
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
    json_decref(take_pointer(copy->columns));
    if (found < 0 ||
        sql_list(copy->from, "SELECT name FROM pragma_table_info($1) ORDER BY cid",
                 VALUES(TEXT(copy->table)), &copy->columns, err) < 0 ||
        run_once(copy->from, (struct query){all_rows, NO_VALUES, add_row, copy}, err) < 0 ||
        copy->result < 0)
        return error_pass(err);
    return write_batch(copy);
}

/* In the order of their making, so a table follows those that it refers to. Opening the two stores
 * has given them the same migrations. */
static int copy_tables(struct store *to, void *context, struct error *err)
{
    struct copy *copy = context;
    auto_json json_t *tables = NULL;

    if (sql_list(copy->from,
                 "SELECT name FROM sqlite_master WHERE type = 'table' AND name <> 'migrations'"
                 " AND name NOT GLOB 'sqlite_*' ORDER BY rowid",
                 NO_VALUES, &tables, err) < 0)
        return error_pass(err);
    for (size_t i = 0; i < json_array_size(tables); i++) {
        copy->table = json_string_value(json_array_get(tables, i));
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

    struct copy copy = {from, to, node, .batch = json_array(), .err = err};
    int result = store_transact(from, 0, hold_source, &copy, err);

    json_decref(copy.columns);
    json_decref(copy.batch);
    return result;
}
