/* Statements and transactions on SQLite. */
#include "base/log.h"
#include "store/sqlite.h"

struct row {
    sqlite3_stmt *statement;
    int column;
    bool damaged;
};

int engine_error(sqlite3 *connection, struct error *err)
{
    int code = sqlite3_errcode(connection);
    int system_code = sqlite3_system_errno(connection);
    bool from_system = code == SQLITE_IOERR || code == SQLITE_CANTOPEN;

    if (code == SQLITE_FULL || (from_system && (system_code == ENOSPC || system_code == EDQUOT)))
        return error_refuse(err, ENOSPC, "host_disk_full",
                            "the host's disk is full; delete a sandbox or free some space");
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB)
        return error_say(err, EBADMSG, "the database is damaged (%s); restore it from a backup",
                         sqlite3_errmsg(connection));
    if (from_system && system_code)
        return error_set(err, system_code, "database: %s", sqlite3_errmsg(connection));
    return error_say(err, EIO, "database: %s", sqlite3_errmsg(connection));
}

const char *row_text(struct row *row)
{
    return (const char *)sqlite3_column_text(row->statement, row->column++);
}

int64_t row_integer(struct row *row)
{
    return sqlite3_column_int64(row->statement, row->column++);
}

char *row_text_copy(struct row *row)
{
    const char *text = row_text(row);

    return text ? text_copy(text) : NULL;
}

json_t *row_json(struct row *row)
{
    const char *text = row_text(row);
    json_t *value = text ? json_loads(text, JSON_DECODE_ANY, NULL) : NULL;

    row_expect(row, value || !text);
    return value;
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

static sqlite3_stmt *prepare(struct store *store, const char *text)
{
    sqlite3_stmt *statement;

    for (size_t i = 0; i < store->prepared_count; i++) {
        if (store->prepared[i].text == text)
            return store->prepared[i].statement;
    }
    if (sqlite3_prepare_v3(store->connection, text, -1, SQLITE_PREPARE_PERSISTENT, &statement,
                           NULL))
        return NULL;
    store->prepared =
        alloc_resize(store->prepared, store->prepared_count + 1, sizeof(*store->prepared));
    store->prepared[store->prepared_count++] = (struct prepared){text, statement};
    return statement;
}

static int bind_value(sqlite3_stmt *statement, int slot, const struct sql_value *value)
{
    auto_buffer struct buffer text = {0};

    if (value->type == SQL_INTEGER)
        return sqlite3_bind_int64(statement, slot, value->integer);
    if (value->type == SQL_TEXT)
        return sqlite3_bind_text(statement, slot, value->text, -1, SQLITE_STATIC);
    if (!value->json)
        return sqlite3_bind_null(statement, slot);
    json_append_to(&text, value->json);
    return sqlite3_bind_text(statement, slot, buffer_text(&text), -1, SQLITE_TRANSIENT);
}

/* To SQLite, $2 is a name, and slots go by first appearance. */
static int bind_values(sqlite3_stmt *statement, struct sql_values values, struct error *err)
{
    for (int slot = 1; slot <= sqlite3_bind_parameter_count(statement); slot++) {
        const char *name = sqlite3_bind_parameter_name(statement, slot);
        int64_t number;

        if (!text_to_integer(name + 1, 1, (int64_t)values.count, &number))
            return error_say(err, EINVAL, "database: no value for %s", name);
        if (bind_value(statement, slot, &values.items[number - 1]))
            return engine_error(sqlite3_db_handle(statement), err);
    }
    return 0;
}

static int read_rows(sqlite3_stmt *statement, row_reader reader, void *context, struct error *err)
{
    int count = 0;
    int step;

    while ((step = sqlite3_step(statement)) == SQLITE_ROW) {
        struct row row = {statement};
        bool more = !reader || reader(&row, context);

        if (row.damaged)
            return error_say(err, EBADMSG,
                             "the database holds a damaged row; restore it from a backup");
        count++;
        if (!more)
            return count;
    }
    return step == SQLITE_DONE ? count : engine_error(sqlite3_db_handle(statement), err);
}

int sql_query(struct store *store, const char *statement, struct sql_values values,
              row_reader reader, void *context, struct error *err)
{
    scoped_lock(&store->lock);
    sqlite3_stmt *prepared = prepare(store, statement);

    if (!prepared)
        return engine_error(store->connection, err);
    int result = bind_values(prepared, values, err);
    if (result == 0)
        result = read_rows(prepared, reader, context, err);
    (void)sqlite3_reset(prepared);
    (void)sqlite3_clear_bindings(prepared);
    return result;
}

int sql_change(struct store *store, const char *statement, struct sql_values values,
               struct error *err)
{
    scoped_lock(&store->lock);

    if (sql_query(store, statement, values, NULL, NULL, err) < 0)
        return error_pass(err);
    return sqlite3_changes(store->connection);
}

int sql_script(struct store *store, const char *statements, struct error *err)
{
    scoped_lock(&store->lock);

    if (sqlite3_exec(store->connection, statements, NULL, NULL, NULL))
        return engine_error(store->connection, err);
    return 0;
}

int sql_has_table(struct store *store, const char *name, struct error *err)
{
    return sql_query(store, "SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = $1",
                     VALUES(TEXT(name)), NULL, NULL, err);
}

static int try_transaction(struct store *store, transaction_body body, void *context,
                           struct error *err)
{
    struct error ignored;

    if (sql_change(store, "BEGIN IMMEDIATE", NO_VALUES, err) < 0)
        return error_pass(err);
    int result = body(store, context, err);
    if (result >= 0 && sql_change(store, "COMMIT", NO_VALUES, err) < 0)
        result = error_pass(err);
    if (!sqlite3_get_autocommit(store->connection))
        (void)sql_change(store, "ROLLBACK", NO_VALUES, &ignored);
    return result;
}

int store_transact(struct store *store, int flags, transaction_body body, void *context,
                   struct error *err)
{
    scoped_lock(&store->lock);
    int result = try_transaction(store, body, context, err);

    while (result == -ENOSPC && (flags & TRANSACTION_ESSENTIAL)) {
        bool released = reserve_release(store->dir);

        /* After a checkpoint the log is written from its start again, in space that it has. */
        (void)sqlite3_wal_checkpoint(store->connection, NULL);
        result = try_transaction(store, body, context, err);
        if (!released)
            break;
    }
    if (result >= 0 && (flags & TRANSACTION_DURABLE))
        store->durable_commits++;
    return result;
}

static void flush_log(const struct store *store)
{
    if (fdatasync(store->log_fd) == 0)
        return;
    /* Linux forgets the failure, so a second flush would succeed with the data still lost. */
    log_error("flush " LOG_NAME ": %s; check the host's disk", strerror(errno));
    _exit(EXIT_FAILURE);
}

void store_sync(struct store *store)
{
    /* Under the lock, so that a commit which the caller could have seen is counted. */
    pthread_mutex_lock(&store->lock);
    uint64_t needed = store->durable_commits;
    pthread_mutex_unlock(&store->lock);

    scoped_lock(&store->sync_lock);
    while (store->synced_commits < needed) {
        if (store->syncing) {
            condition_wait(&store->synced, &store->sync_lock, FOREVER);
            continue;
        }
        uint64_t covered = store->durable_commits;
        store->syncing = true;
        pthread_mutex_unlock(&store->sync_lock);
        flush_log(store);
        pthread_mutex_lock(&store->sync_lock);
        store->syncing = false;
        store->synced_commits = covered;
        pthread_cond_broadcast(&store->synced);
    }
}
