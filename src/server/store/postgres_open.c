#include "lib/base/log.h"
#include "server/store/postgres.h"

#define COLLECT_INTERVAL_MS 60000
#define SESSION_PROBES 16

/* False when the store is closing. */
static bool wait_to_collect(struct postgres *store)
{
    int64_t deadline = deadline_after(COLLECT_INTERVAL_MS);
    scoped_lock(&store->lock);

    while (!store->closing && condition_wait(&store->closing_begun, &store->lock, deadline))
        continue;
    return !store->closing;
}

static void *collect(void *argument)
{
    struct postgres *store = argument;
    struct error err;
    int64_t now_ms;

    while (wait_to_collect(store)) {
        if (store_clock(&store->base, &now_ms, &err) < 0 ||
            store_collect(&store->base, now_ms, &err) < 0)
            log_warning("collect expired records: %s", err.text);
    }
    return NULL;
}

static void postgres_close(struct store *base)
{
    struct postgres *store = postgres_of(base);

    notifier_stop(store);
    pthread_mutex_lock(&store->lock);
    store->closing = true;
    pthread_cond_signal(&store->closing_begun);
    pthread_mutex_unlock(&store->lock);
    if (store->collector_running)
        pthread_join(store->collector, NULL);
    for (size_t i = 0; i < READER_LIMIT; i++)
        connection_close(&store->readers[i]);
    connection_close(&store->writer);
    explicit_bzero(store->url, strlen(store->url));
    free(store->url);
    free(store);
}

static const struct driver driver = {
    .run = postgres_run,
    .script = postgres_script,
    .transact = postgres_transact,
    .sync = postgres_sync,
    .stage = postgres_stage,
    .verify = postgres_verify,
    .close = postgres_close,
    .find_table = "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = $1",
    .read_clock = "SELECT CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000 AS BIGINT)",
    .announce = notifier_announce,
    .listen = notifier_listen,
};

/* libpq's own complaints quote the URL. It also takes what follows a bare / or @ in a password for
 * the host or the database, which later errors would name. */
int postgres_check_url(const char *url, struct error *err)
{
    bool is_url = text_starts_with(url, "postgres://") || text_starts_with(url, "postgresql://");
    PQconninfoOption *options = is_url ? PQconninfoParse(url, NULL) : NULL;
    const char *rest = options ? strstr(url, "//") + 2 : "";
    const char *last_at = strrchr(rest, '@');
    bool is_sound = options && (!last_at || last_at == strpbrk(rest, "@/"));

    PQconninfoFree(options);
    if (!is_sound)
        return error_say(err, EINVAL,
                         "its URL must be like postgresql://USER:PASSWORD@HOST:PORT/NAME, with "
                         "any other @, / or %% percent-encoded");
    return 0;
}

/* The process id of the session that answers. */
static int read_session(struct connection *connection, struct error *err)
{
    static const struct query query = {"SELECT pg_backend_pid()", .is_transient = true};
    auto_result PGresult *result = NULL;
    int64_t session;

    if (connection_run(connection, &query, 1, &result, err) < 0)
        return error_pass(err);
    if (PQntuples(result) != 1 ||
        !text_to_integer(PQgetvalue(result, 0, 0), 1, INT32_MAX, &session))
        return error_say(err, EPROTO, "its server does not answer as PostgreSQL does");
    return (int)session;
}

/* Detects a pooler that shares sessions. Each of the two connections asks for its session's id
 * twice in a row, and then the other does. A pooler that reuses its last session gives both the
 * same id, and a pooler that takes its sessions in turn gives each several. */
static int compare_sessions(struct connection pair[2], struct error *err)
{
    int sessions[2] = {0};

    for (int i = 0; i < SESSION_PROBES; i++) {
        int side = i / 2 % 2, session = read_session(&pair[side], err);

        if (session < 0)
            return session;
        if (session == sessions[!side] || (sessions[side] && session != sessions[side]))
            return error_say(err, ENOTSUP,
                             "a pooler shares its sessions between connections, as PgBouncer does "
                             "in transaction mode; set pool_mode = session for this database, or "
                             "connect to PostgreSQL itself");
        sessions[side] = session;
    }
    return 0;
}

/* Settings, prepared statements and LISTEN all belong to a session. In a shared one they would be
 * lost to berth, and would reach the pooler's other clients. */
static int check_own_sessions(const char *url, struct error *err)
{
    struct connection pair[2] = {0};
    int result =
        connection_open_bare(&pair[0], url, err) < 0 || connection_open_bare(&pair[1], url, err) < 0
            ? error_pass(err)
            : compare_sessions(pair, err);

    connection_close(&pair[0]);
    connection_close(&pair[1]);
    return result;
}

static int check_encoding(struct store *store, struct error *err)
{
    int found = sql_query(
        store, "SELECT 1 WHERE current_setting('server_encoding') IN ('UTF8', 'SQL_ASCII')",
        NO_VALUES, NULL, NULL, err);

    return found ? found : error_say(err, EINVAL, "it must be created with ENCODING 'UTF8'");
}

static int set_up(struct postgres *store, struct error *err)
{
    if (postgres_check_url(store->url, err) < 0 || check_own_sessions(store->url, err) < 0 ||
        check_encoding(&store->base, err) < 0 || schema_migrate(&store->base, err) < 0 ||
        notifier_start(store, err) < 0)
        return error_pass(err);
    store_sync(&store->base);

    int result = thread_start(collect, store, &store->collector);
    if (result < 0)
        return error_set(err, result, "start a thread");
    store->collector_running = true;
    return 0;
}

int store_open_postgres(const char *url, struct store **ret, struct error *err)
{
    struct postgres *store = alloc_zeroed(sizeof(*store));

    store->base.driver = &driver;
    store->url = text_copy(url);
    pthread_mutex_init(&store->lock, NULL);
    pthread_mutex_init(&store->writer_lock, NULL);
    condition_init(&store->reader_freed);
    condition_init(&store->closing_begun);
    if (set_up(store, err) < 0) {
        postgres_close(&store->base);
        return error_wrap(err, "open the PostgreSQL database");
    }
    *ret = &store->base;
    return 0;
}
