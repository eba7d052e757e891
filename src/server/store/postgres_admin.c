#include "server/store/postgres.h"

#define READ_TABLE_TIMEOUT_MS 600000

int postgres_stage(struct store *base, const char *name, struct error *err)
{
    return error_say(err, EOPNOTSUPP, "the database is PostgreSQL; back it up with pg_dump");
}

/* On a connection of its own, since it may take long. */
static int read_table(struct connection *connection, const char *url, const char *table,
                      json_t *faults, struct error *err)
{
    auto_free char *statement =
        text_format("SELECT SUM(LENGTH(CAST(whole AS TEXT))) FROM %s whole", table);

    if (connection_ensure(connection, url, err) < 0)
        return error_pass(err);
    int result = connection_script(connection, statement, READ_TABLE_TIMEOUT_MS, err);
    if (result == 0 || result == -EAGAIN)
        return result;
    (void)error_wrap(err, "%s", table);
    return json_array_append_new(faults, json_from_bytes(bytes_of_text(err->text)));
}

/* PostgreSQL enforces the constraints itself, so this looks for those that it has given up on, and
 * reads every row. */
int postgres_verify(struct store *base, json_t **ret, struct error *err)
{
    static const char list_tables[] =
        "SELECT quote_ident(tablename) FROM pg_tables WHERE schemaname = current_schema()"
        " AND has_table_privilege(format('%I.%I', schemaname, tablename), 'SELECT')";
    static const char list_invalid[] =
        "SELECT 'the index ' || relname || ' is invalid' FROM pg_index JOIN pg_class"
        " ON oid = indexrelid WHERE NOT indisvalid AND pg_table_is_visible(oid)"
        " UNION ALL SELECT 'the constraint ' || conname || ' is not validated' FROM pg_constraint"
        " WHERE NOT convalidated AND pg_table_is_visible(conrelid)";
    auto_json json_t *tables = NULL;
    auto_json json_t *faults = NULL;
    struct connection connection = {0};
    int result = 0;

    if (sql_list(base, list_tables, NO_VALUES, &tables, err) < 0 ||
        sql_list(base, list_invalid, NO_VALUES, &faults, err) < 0)
        return error_pass(err);
    for (size_t i = 0; result == 0 && i < json_array_size(tables); i++)
        result = read_table(&connection, postgres_of(base)->url,
                            json_string_value(json_array_get(tables, i)), faults, err);
    connection_close(&connection);
    if (result == 0)
        *ret = take_pointer(faults);
    return result;
}
