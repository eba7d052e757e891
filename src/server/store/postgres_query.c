/* Statements and transactions on PostgreSQL. */
#include "lib/base/log.h"
#include "server/store/postgres.h"

#define MIGRATION_TIMEOUT_MS 600000
/* The key is "berth" in ASCII. */
#define LOCK_WRITERS "SELECT pg_advisory_xact_lock(422591427688)"

static const char lock_durably[] = LOCK_WRITERS;
static const char lock_lazily[] = LOCK_WRITERS ", set_config('synchronous_commit', 'off', true)";

struct transaction {
    struct postgres *store;
    bool is_durable;
    bool has_begun;
    bool has_changed;
    struct error failure; /* the first: PostgreSQL runs nothing after it */
};

static _Thread_local struct transaction *current;
/* The store of this thread's last call, if that was a commit which flushed all before it. */
static _Thread_local const struct postgres *just_flushed;

static struct transaction *transaction_on(const struct postgres *store)
{
    return current && current->store == store ? current : NULL;
}

struct postgres_row {
    struct row base;
    const PGresult *result;
    int index;
};

static const char *column_text(const struct row *base, int column)
{
    const struct postgres_row *row = (const struct postgres_row *)base;

    return PQgetisnull(row->result, row->index, column)
               ? NULL
               : PQgetvalue(row->result, row->index, column);
}

static int64_t column_integer(const struct row *row, int column)
{
    const char *text = column_text(row, column);

    return !text ? 0 : text_equal(text, "t") ? 1 : strtoll(text, NULL, 10);
}

static int count_changes(PGresult *result)
{
    return text_starts_with(PQcmdStatus(result), "SELECT")
               ? 0
               : (int)strtol(PQcmdTuples(result), NULL, 10);
}

static int read_rows(const PGresult *result, const struct query *query, struct error *err)
{
    int count = 0;
    int more = 1;

    while (more > 0 && count < PQntuples(result)) {
        struct postgres_row row = {{column_text, column_integer}, result, count++};
        more = row_deliver(&row.base, query, err);
    }
    return more < 0 ? more : count;
}

/* Takes the free reader with the lowest index, so that a quiet replica keeps few connections open.
 */
static int take_reader(struct postgres *store, struct error *err)
{
    int64_t deadline = deadline_after(ANSWER_TIMEOUT_MS);
    scoped_lock(&store->lock);

    do {
        for (int i = 0; i < READER_LIMIT; i++) {
            if (!store->reader_is_taken[i]) {
                store->reader_is_taken[i] = true;
                return i;
            }
        }
    } while (condition_wait(&store->reader_freed, &store->lock, deadline));
    return error_unavailable(err, "the database is unavailable: all %d connections are busy",
                             READER_LIMIT);
}

static int run_on_reader(struct postgres *store, const struct query *query, PGresult **ret,
                         struct error *err)
{
    int index = take_reader(store, err);

    if (index < 0)
        return index;
    int result = connection_ensure(&store->readers[index], store->url, err);
    if (result == 0)
        result = connection_run(&store->readers[index], query, 1, ret, err);

    scoped_lock(&store->lock);
    store->reader_is_taken[index] = false;
    pthread_cond_signal(&store->reader_freed);
    return result;
}

static int take_writer(struct postgres *store, struct error *err)
{
    int64_t deadline = deadline_after(ANSWER_TIMEOUT_MS);
    struct timespec until = {deadline / 1000, deadline % 1000 * 1000000};

    if (pthread_mutex_clocklock(&store->writer_lock, CLOCK_MONOTONIC, &until) != 0)
        return error_unavailable(err, "the database is unavailable: no turn to write came in %d s",
                                 ANSWER_TIMEOUT_MS / 1000);
    if (connection_ensure(&store->writer, store->url, err) < 0) {
        pthread_mutex_unlock(&store->writer_lock);
        return error_pass(err);
    }
    return 0;
}

static int commit_with(struct connection *writer, const struct query *queries, size_t count,
                       PGresult **ret, struct error *err)
{
    if (connection_run(writer, queries, count, ret, err) == 0)
        return 0;
    return writer->raw ? error_pass(err)
                       : error_wrap(err, "a change may or may not have been made");
}

static int write_alone(struct postgres *store, const struct query *query, PGresult **ret,
                       struct error *err)
{
    if (take_writer(store, err) < 0)
        return error_pass(err);
    int result = commit_with(&store->writer, (struct query[]){{lock_lazily}, *query}, 2, ret, err);
    pthread_mutex_unlock(&store->writer_lock);
    return result;
}

/* The transaction begins in the round trip of its first statement. */
static int run_within(struct transaction *transaction, const struct query *query, PGresult **ret,
                      struct error *err)
{
    struct query batch[] = {
        {"BEGIN"}, {transaction->is_durable ? lock_durably : lock_lazily}, *query};
    size_t first = transaction->has_begun ? 2 : 0;

    transaction->has_begun = true;
    if (transaction->failure.code ||
        connection_run(&transaction->store->writer, batch + first, COUNT_OF(batch) - first, ret,
                       &transaction->failure) < 0) {
        *err = transaction->failure;
        return error_pass(err);
    }
    transaction->has_changed |= count_changes(*ret) > 0;
    return 0;
}

int postgres_run(struct store *base, const struct query *query, struct error *err)
{
    struct postgres *store = postgres_of(base);
    struct transaction *transaction = transaction_on(store);
    auto_result PGresult *result = NULL;
    int outcome;

    just_flushed = NULL;
    if (transaction)
        outcome = run_within(transaction, query, &result, err);
    else if (text_starts_with(query->statement, "SELECT"))
        outcome = run_on_reader(store, query, &result, err);
    else
        outcome = write_alone(store, query, &result, err);
    if (outcome < 0)
        return outcome;
    return query->counts_changes ? count_changes(result) : read_rows(result, query, err);
}

/* Text columns sort by bytes, as on SQLite, whatever the database's own collation is. */
static void translate(const char *statements, struct buffer *into)
{
    static const char type[] = " TEXT";
    const char *rest = statements;

    for (const char *found; (found = strstr(rest, type));) {
        const char *end = found + strlen(type);
        bool is_cast = found - statements >= 3 && text_starts_with(found - 3, " AS");

        buffer_append(into, bytes_of(rest, end - rest));
        if (!is_cast && strchr(" ,);", *end))
            buffer_printf(into, " COLLATE \"C\"");
        rest = end;
    }
    buffer_append(into, bytes_of_text(rest));
}

static int run_script(struct store *base, void *statements, struct error *err)
{
    struct postgres *store = postgres_of(base);
    struct transaction *transaction = current;
    auto_buffer struct buffer translated = {0};

    translate(statements, &translated);
    /* Any statement begins the transaction, or tells that it has failed. */
    if (sql_query(base, "SELECT 1", NO_VALUES, NULL, NULL, err) < 0)
        return error_pass(err);
    if (connection_script(&store->writer, buffer_text(&translated), MIGRATION_TIMEOUT_MS, err) == 0)
        return 0;
    transaction->failure = *err;
    return error_pass(err);
}

int postgres_script(struct store *base, const char *statements, struct error *err)
{
    if (transaction_on(postgres_of(base)))
        return run_script(base, (void *)statements, err);
    return postgres_transact(base, 0, run_script, (void *)statements, err);
}

static int finish(struct transaction *transaction, int result, struct error *err)
{
    struct connection *writer = &transaction->store->writer;
    struct error ignored;

    if (result >= 0 && transaction->failure.code) {
        *err = transaction->failure;
        result = error_pass(err);
    }
    if (result >= 0 && transaction->has_begun &&
        commit_with(writer, &(struct query){"COMMIT"}, 1, NULL, err) < 0)
        result = error_pass(err);
    if (writer->raw && PQtransactionStatus(writer->raw) != PQTRANS_IDLE &&
        connection_script(writer, "ROLLBACK", ANSWER_TIMEOUT_MS, &ignored) < 0)
        connection_close(writer);
    return result;
}

int postgres_transact(struct store *base, int flags, transaction_body body, void *context,
                      struct error *err)
{
    struct postgres *store = postgres_of(base);
    struct transaction transaction = {store, .is_durable = flags & TRANSACTION_DURABLE};
    struct transaction *outer = current;

    if (transaction_on(store))
        return error_say(err, EINVAL, "database: a transaction within a transaction");
    if (take_writer(store, err) < 0)
        return error_pass(err);
    current = &transaction;
    int result = finish(&transaction, body(base, context, err), err);
    current = outer;
    pthread_mutex_unlock(&store->writer_lock);
    just_flushed = result >= 0 && transaction.is_durable && transaction.has_changed ? store : NULL;
    return result;
}

/* Durable commits are on disk already. This flushes the other commits, of any replica, that the
 * caller may have seen. It writes an empty message to PostgreSQL's log, since that commit waits for
 * all of the log before it. */
void postgres_sync(struct store *base)
{
    static const struct query flush = {
        "SELECT pg_logical_emit_message(true, 'berth', '')"
        " WHERE pg_current_wal_flush_lsn() < pg_current_wal_insert_lsn()"};
    struct postgres *store = postgres_of(base);
    struct error err;

    if (just_flushed != store && run_on_reader(store, &flush, NULL, &err) < 0)
        log_warning("flush the database: %s", err.text);
}
