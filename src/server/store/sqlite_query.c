/* Statements and transactions on SQLite. */
#include "lib/base/log.h"
#include "protocol/reasons.h"
#include "server/store/sqlite.h"

struct sqlite_row {
    struct row base;
    sqlite3_stmt *statement;
};

int sqlite_error(sqlite3 *connection, struct error *err)
{
    int code = sqlite3_errcode(connection);
    int system_code = sqlite3_system_errno(connection);
    bool from_system = code == SQLITE_IOERR || code == SQLITE_CANTOPEN;

    if (code == SQLITE_FULL || (from_system && (system_code == ENOSPC || system_code == EDQUOT)))
        return error_refuse(err, ENOSPC, REASON_HOST_DISK_FULL,
                            "the host's disk is full; delete a sandbox or free some space");
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB)
        return error_say(err, EBADMSG, "the database is damaged (%s); restore it from a backup",
                         sqlite3_errmsg(connection));
    if (from_system && system_code)
        return error_set(err, system_code, "database: %s", sqlite3_errmsg(connection));
    return error_say(err, EIO, "database: %s", sqlite3_errmsg(connection));
}

static const char *column_text(const struct row *row, int column)
{
    return (const char *)sqlite3_column_text(((const struct sqlite_row *)row)->statement, column);
}

static int64_t column_integer(const struct row *row, int column)
{
    return sqlite3_column_int64(((const struct sqlite_row *)row)->statement, column);
}

static sqlite3_stmt *prepare(struct sqlite *store, const char *text)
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
    if (!value->message.value)
        return sqlite3_bind_null(statement, slot);
    message_encode(value->message, ENCODE_COMPACT, &text);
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
            return sqlite_error(sqlite3_db_handle(statement), err);
    }
    return 0;
}

static int read_rows(sqlite3_stmt *statement, const struct query *query, struct error *err)
{
    int count = 0;
    int step;

    while ((step = sqlite3_step(statement)) == SQLITE_ROW) {
        struct sqlite_row row = {{column_text, column_integer}, statement};
        int more = row_deliver(&row.base, query, err);

        count++;
        if (more <= 0)
            return more < 0 ? more : count;
    }
    return step == SQLITE_DONE ? count : sqlite_error(sqlite3_db_handle(statement), err);
}

int sqlite_run(struct store *base, const struct query *query, struct error *err)
{
    struct sqlite *store = sqlite_of(base);
    scoped_lock(&store->lock);
    sqlite3_stmt *prepared = NULL;

    if (query->is_transient)
        (void)sqlite3_prepare_v2(store->connection, query->statement, -1, &prepared, NULL);
    else
        prepared = prepare(store, query->statement);
    if (!prepared)
        return sqlite_error(store->connection, err);
    int result = bind_values(prepared, query->values, err);
    if (result == 0)
        result = read_rows(prepared, query, err);
    (void)sqlite3_reset(prepared);
    (void)sqlite3_clear_bindings(prepared);
    if (query->is_transient)
        (void)sqlite3_finalize(prepared);
    return result >= 0 && query->counts_changes ? sqlite3_changes(store->connection) : result;
}

int sqlite_script(struct store *base, const char *statements, struct error *err)
{
    struct sqlite *store = sqlite_of(base);
    scoped_lock(&store->lock);

    if (sqlite3_exec(store->connection, statements, NULL, NULL, NULL))
        return sqlite_error(store->connection, err);
    return 0;
}

static int try_transaction(struct sqlite *store, transaction_body body, void *context,
                           struct error *err)
{
    struct error ignored;

    if (sql_change(&store->base, "BEGIN IMMEDIATE", NO_VALUES, err) < 0)
        return error_pass(err);
    int result = body(&store->base, context, err);
    if (result >= 0 && sql_change(&store->base, "COMMIT", NO_VALUES, err) < 0)
        result = error_pass(err);
    if (!sqlite3_get_autocommit(store->connection))
        (void)sql_change(&store->base, "ROLLBACK", NO_VALUES, &ignored);
    return result;
}

int sqlite_transact(struct store *base, int flags, transaction_body body, void *context,
                    struct error *err)
{
    struct sqlite *store = sqlite_of(base);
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

static void flush_log(const struct sqlite *store)
{
    if (fdatasync(store->log_fd) == 0)
        return;
    /* Linux forgets the failure, so a second flush would succeed with the data still lost. */
    log_error("flush " LOG_NAME ": %s; check the host's disk", strerror(errno));
    _exit(EXIT_FAILURE);
}

void sqlite_sync(struct store *base)
{
    struct sqlite *store = sqlite_of(base);

    /* The count is read under the lock, so that it includes any commit which the caller has seen.
     */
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
