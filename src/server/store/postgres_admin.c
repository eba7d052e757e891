#include "server/store/postgres.h"

#define READ_TABLE_TIMEOUT_MS 600000

int postgres_stage(struct store *base, const char *name, struct error *err)
{
    return error_refuse(err, EOPNOTSUPP, REASON_SHARED_DATABASE,
                        "the database is PostgreSQL; back it up with pg_dump");
}

/* Reading a whole table may take long, so it has a connection of its own. */
static int read_table(struct connection *connection, const char *url, const char *table,
                      struct arena *arena, struct text_list *faults, struct error *err)
{
    auto_free char *statement =
        text_format("SELECT SUM(LENGTH(CAST(whole AS TEXT))) FROM %s whole", table);

    if (connection_ensure(connection, url, err) < 0)
        return error_pass(err);
    int result = connection_script(connection, statement, READ_TABLE_TIMEOUT_MS, err);
    if (result == 0 || result == -EAGAIN)
        return result;
    (void)error_wrap(err, "%s", table);
    text_list_add(arena, faults, err->text);
    return 0;
}

/* PostgreSQL enforces the constraints itself. So this looks only for indexes and constraints that
 * it has marked as invalid, and reads every row to find damaged pages. */
int postgres_verify(struct store *base, struct arena *arena, struct text_list *ret,
                    struct error *err)
{
    static const char list_tables[] =
        "SELECT quote_ident(tablename) FROM pg_tables WHERE schemaname = current_schema()"
        " AND has_table_privilege(format('%I.%I', schemaname, tablename), 'SELECT')";
    static const char list_invalid[] =
        "SELECT 'the index ' || relname || ' is invalid' FROM pg_index JOIN pg_class"
        " ON oid = indexrelid WHERE NOT indisvalid AND pg_table_is_visible(oid)"
        " UNION ALL SELECT 'the constraint ' || conname || ' is not validated' FROM pg_constraint"
        " WHERE NOT convalidated AND pg_table_is_visible(conrelid)";
    struct text_list tables = {0};
    struct connection connection = {0};
    int result = 0;

    if (sql_list(base, list_tables, NO_VALUES, arena, &tables, err) < 0 ||
        sql_list(base, list_invalid, NO_VALUES, arena, ret, err) < 0)
        return error_pass(err);
    for (size_t i = 0; result == 0 && i < tables.count; i++)
        result = read_table(&connection, postgres_of(base)->url, tables.items[i], arena, ret, err);
    connection_close(&connection);
    return result;
}
