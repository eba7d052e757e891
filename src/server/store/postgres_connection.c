/* One connection to PostgreSQL, on which no wait is without a deadline. */
#include <poll.h>
#include <stdio.h>

#include "lib/base/utf8.h"
#include "protocol/reasons.h"
#include "server/store/postgres.h"

#define BATCH_LIMIT 4
#define VALUE_LIMIT 64
#define BIGINT_OID 20
#define TEXT_OID 25

/* With these timeouts, a replica that stalls in a transaction loses the writers' lock before the
 * other replicas tire of waiting for it. Query plans are made once, and use the indexes even if
 * they are made while the tables are empty. */
static const char settings[] =
    "SET default_transaction_isolation = 'read committed';"
    "SET idle_in_transaction_session_timeout = '5s';"
    "SET lock_timeout = '8s';"
    "SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 1; SET tcp_keepalives_count = 5;"
    "SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET jit = off;"
    "SELECT set_config('synchronous_commit', 'on', false)"
    " WHERE current_setting('synchronous_commit') = 'off'";

void connection_close(struct connection *connection)
{
    PQfinish(connection->raw);
    free((void *)connection->prepared);
    *connection = (struct connection){0};
}

static int give_up(struct connection *connection, const char *cause, struct error *err)
{
    int result = error_unavailable(err, "the database is unavailable: %.*s",
                                   (int)strcspn(cause, "\n"), cause);

    connection_close(connection);
    return result;
}

static int broken(struct connection *connection, struct error *err)
{
    return give_up(connection, PQerrorMessage(connection->raw), err);
}

/* Only the main message is passed on, since the details may quote a row. */
static int explain(struct connection *connection, const PGresult *result, struct error *err)
{
    /* The SQLSTATEs of faults that pass: connections, rollbacks, resources, shutdowns, and lock and
     * idle timeouts. */
    static const char *const passing[] = {"08", "40", "53", "57", "55P03", "25P03"};
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const char *text = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);

    if (!state || !text)
        return error_unavailable(err, "the database is unavailable: the connection was lost");
    connection->has_refused_writes |= text_equal(state, "25006");
    if (text_equal(state, "53100"))
        return error_refuse(err, ENOSPC, REASON_HOST_DISK_FULL,
                            "the database's disk is full; give PostgreSQL more space");
    if (text_equal(state, "XX001") || text_equal(state, "XX002"))
        return error_say(err, EBADMSG, "the database is damaged (%s); restore it from a backup",
                         text);
    for (size_t i = 0; i < COUNT_OF(passing); i++) {
        if (text_starts_with(state, passing[i]))
            return error_unavailable(err, "the database is unavailable: %s", text);
    }
    return error_say(err, EIO, "database: %s", text);
}

/* After a failover the server may answer still, but its rows are stale and it takes no writes. The
 * next connection looks for the primary again. */
static int check_primary(struct connection *connection, int outcome, struct error *err)
{
    if (connection->has_refused_writes ||
        text_equal(PQparameterStatus(connection->raw, "in_hot_standby"), "on") ||
        text_equal(PQparameterStatus(connection->raw, "default_transaction_read_only"), "on"))
        return give_up(connection, "its server has become read-only", err);
    return outcome;
}

/* *ret is NULL at the end of each statement's results. */
static int next_result(struct connection *connection, int64_t deadline, PGresult **ret,
                       struct error *err)
{
    while (PQisBusy(connection->raw)) {
        int unsent = PQflush(connection->raw);

        if (unsent < 0)
            return broken(connection, err);
        /* Flushing may have read the answer. */
        if (!PQisBusy(connection->raw))
            break;
        if (io_wait(PQsocket(connection->raw), unsent ? POLLIN | POLLOUT : POLLIN, deadline) < 0)
            return give_up(connection, "it does not answer", err);
        if (!PQconsumeInput(connection->raw))
            return broken(connection, err);
    }
    *ret = PQgetResult(connection->raw);
    if (PQstatus(connection->raw) == CONNECTION_OK)
        return 0;
    PQclear(take_pointer(*ret));
    return broken(connection, err);
}

int connection_script(struct connection *connection, const char *statements, int timeout_ms,
                      struct error *err)
{
    int64_t deadline = deadline_after(timeout_ms);
    int outcome = 0;

    if (!PQexitPipelineMode(connection->raw) || !PQsendQuery(connection->raw, statements))
        return broken(connection, err);
    for (;;) {
        auto_result PGresult *result = NULL;

        if (next_result(connection, deadline, &result, err) < 0)
            return error_pass(err);
        if (!result)
            return PQenterPipelineMode(connection->raw) ? check_primary(connection, outcome, err)
                                                        : broken(connection, err);
        if (PQresultStatus(result) == PGRES_FATAL_ERROR)
            outcome = explain(connection, result, err);
    }
}

static void ignore_notice(void *context, const char *message)
{
}

int connection_open_bare(struct connection *connection, const char *url, struct error *err)
{
    /* The URL is passed as dbname, and overrides the keys that come before that. */
    static const char *const keys[] = {
        "connect_timeout",     "tcp_user_timeout",          "keepalives_idle",
        "keepalives_interval", "fallback_application_name", "dbname",
        "client_encoding",     "target_session_attrs",      NULL};
    const char *const values[] = {"3", "10000", "5", "1", "berth", url, "UTF8", "read-write", NULL};

    connection->raw = PQconnectdbParams(keys, values, true);
    if (PQstatus(connection->raw) != CONNECTION_OK || PQsetnonblocking(connection->raw, true) < 0 ||
        !PQenterPipelineMode(connection->raw))
        return broken(connection, err);
    (void)PQsetNoticeProcessor(connection->raw, ignore_notice, NULL);
    return 0;
}

static int connect_to(struct connection *connection, const char *url, struct error *err)
{
    if (connection_open_bare(connection, url, err) < 0)
        return error_pass(err);
    if (connection_script(connection, settings, ANSWER_TIMEOUT_MS, err) < 0) {
        connection_close(connection);
        return error_pass(err);
    }
    return 0;
}

int connection_ensure(struct connection *connection, const char *url, struct error *err)
{
    /* An idle connection becomes readable only when the server is closing it. */
    if (connection->raw &&
        poll(&(struct pollfd){PQsocket(connection->raw), POLLIN | POLLRDHUP}, 1, 0) == 0)
        return 0;
    connection_close(connection);
    return connect_to(connection, url, err);
}

/* PostgreSQL refuses text that is not UTF-8, such as a message that was cut short. */
static void append_value(struct buffer *texts, const struct sql_value *value)
{
    if (value->type == SQL_INTEGER)
        buffer_printf(texts, "%lld", (long long)value->integer);
    else if (value->type == SQL_JSON)
        message_encode(value->message, ENCODE_COMPACT, texts);
    else
        utf8_append_repaired(texts, bytes_of_text(value->text));
    buffer_append_integer(texts, 1, 0);
}

static bool is_null(const struct sql_value *value)
{
    return (value->type == SQL_TEXT && !value->text) ||
           (value->type == SQL_JSON && !value->message.value);
}

/* What is to come back for each message that was sent. */
struct expected {
    bool prepares[2 * BATCH_LIMIT];
    size_t count;
};

static bool send_query(struct connection *connection, const struct query *query,
                       struct expected *expected)
{
    auto_buffer struct buffer texts = {0};
    const struct sql_value *items = query->values.items;
    int count = (int)query->values.count;
    const char *values[VALUE_LIMIT];
    size_t offsets[VALUE_LIMIT];
    Oid types[VALUE_LIMIT];
    size_t index = 0;
    char name[24];

    for (int i = 0; i < count; i++) {
        types[i] = items[i].type == SQL_INTEGER ? BIGINT_OID : TEXT_OID;
        offsets[i] = texts.len;
        if (!is_null(&items[i]))
            append_value(&texts, &items[i]);
    }
    for (int i = 0; i < count; i++)
        values[i] = is_null(&items[i]) ? NULL : buffer_text(&texts) + offsets[i];
    if (query->is_transient) {
        expected->count++;
        return PQsendQueryParams(connection->raw, query->statement, count, count ? types : NULL,
                                 count ? values : NULL, NULL, NULL, 0);
    }

    while (index < connection->prepared_count && connection->prepared[index] != query->statement)
        index++;
    (void)snprintf(name, sizeof(name), "s%zu", index);
    if (index == connection->prepared_count) {
        connection->prepared = (const char **)alloc_resize((void *)connection->prepared, index + 1,
                                                           sizeof(*connection->prepared));
        connection->prepared[connection->prepared_count++] = query->statement;
        expected->prepares[expected->count++] = true;
        if (!PQsendPrepare(connection->raw, name, query->statement, count, count ? types : NULL))
            return false;
    }
    expected->count++;
    return PQsendQueryPrepared(connection->raw, name, count, count ? values : NULL, NULL, NULL, 0);
}

/* Reads up to the end of the batch. The server skips all that follows a failure. */
static int receive(struct connection *connection, const struct expected *expected, PGresult **last,
                   struct error *err)
{
    int64_t deadline = deadline_after(ANSWER_TIMEOUT_MS);
    size_t received = 0;
    int outcome = 0;

    for (;;) {
        auto_result PGresult *result = NULL;

        if (next_result(connection, deadline, &result, err) < 0)
            return error_pass(err);
        if (!result)
            continue;
        if (PQresultStatus(result) == PGRES_PIPELINE_SYNC)
            return check_primary(connection, outcome, err);
        if (PQresultStatus(result) == PGRES_FATAL_ERROR && outcome == 0)
            outcome = explain(connection, result, err);
        /* Statements are named in order, so those that failed to be prepared are the last in the
         * list. */
        if (received < expected->count && expected->prepares[received] && outcome < 0)
            connection->prepared_count--;
        received++;
        PQclear(*last);
        *last = take_pointer(result);
    }
}

int connection_run(struct connection *connection, const struct query *queries, size_t count,
                   PGresult **ret, struct error *err)
{
    auto_result PGresult *last = NULL;
    struct expected expected = {0};

    if (count > BATCH_LIMIT || queries[count - 1].values.count > VALUE_LIMIT)
        return error_say(err, EINVAL, "database: a statement has over %d values", VALUE_LIMIT);
    for (size_t i = 0; i < count; i++) {
        if (!send_query(connection, &queries[i], &expected))
            return broken(connection, err);
    }
    if (!PQpipelineSync(connection->raw))
        return broken(connection, err);
    if (receive(connection, &expected, &last, err) < 0)
        return error_pass(err);
    if (ret)
        *ret = take_pointer(last);
    return 0;
}
