#include "server/store/driver.h"

const char *row_text(struct row *row)
{
    return row->text(row, row->column++);
}

int64_t row_integer(struct row *row)
{
    return row->integer(row, row->column++);
}

void row_text_into(struct row *row, char *buffer, size_t size)
{
    const char *text = row_text(row);

    text_set(buffer, size, text ? text : "");
}

void row_expect(struct row *row, bool sound)
{
    row->damaged |= !sound;
}

int row_deliver(struct row *row, const struct query *query, struct error *err)
{
    bool more = !query->reader || query->reader(row, query->context);

    if (row->damaged)
        return error_say(err, EBADMSG,
                         "the database holds a damaged row; restore it from a backup");
    return more;
}

int sql_query(struct store *store, const char *statement, struct sql_values values,
              row_reader reader, void *context, struct error *err)
{
    return store->driver->run(store, &(struct query){statement, values, reader, context}, err);
}

int sql_change(struct store *store, const char *statement, struct sql_values values,
               struct error *err)
{
    return store->driver->run(store, &(struct query){statement, values, .counts_changes = true},
                              err);
}

int sql_script(struct store *store, const char *statements, struct error *err)
{
    return store->driver->script(store, statements, err);
}

int sql_has_table(struct store *store, const char *name, struct error *err)
{
    return sql_query(store, store->driver->find_table, VALUES(TEXT(name)), NULL, NULL, err);
}

int store_transact(struct store *store, int flags, transaction_body body, void *context,
                   struct error *err)
{
    return store->driver->transact(store, flags, body, context, err);
}

void store_sync(struct store *store)
{
    store->driver->sync(store);
}

int store_stage(struct store *store, const char *name, struct error *err)
{
    return store->driver->stage(store, name, err);
}

int store_verify(struct store *store, struct arena *arena, struct text_list *ret, struct error *err)
{
    return store->driver->verify(store, arena, ret, err);
}

void store_close(struct store *store)
{
    if (store)
        store->driver->close(store);
}

bool store_is_shared(const struct store *store)
{
    return store->driver->announce != NULL;
}

static bool read_time(struct row *row, void *time_ms)
{
    *(int64_t *)time_ms = row_integer(row);
    return false;
}

int store_clock(struct store *store, int64_t *ret_ms, struct error *err)
{
    if (!store_is_shared(store))
        *ret_ms = clock_wall_ms();
    else if (sql_query(store, store->driver->read_clock, NO_VALUES, read_time, ret_ms, err) < 0)
        return error_pass(err);
    return 0;
}

void store_announce(struct store *store, const char *message)
{
    if (store_is_shared(store))
        store->driver->announce(store, message);
}

int store_listen(struct store *store, store_hearer hear, void *context, struct error *err)
{
    return store_is_shared(store) ? store->driver->listen(store, hear, context, err) : 0;
}
