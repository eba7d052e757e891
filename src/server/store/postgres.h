/* The PostgreSQL driver's own state.
 *
 * Every write, alone or in a transaction, first takes one advisory lock, so writers of all replicas
 * take turns as they do on SQLite. A replica therefore needs only one connection for writing.
 * Reads outside a transaction use a pool, and wait for no writer.
 *
 * A durable commit is on disk before anyone can see it. The others are not waited for. */
#pragma once

#include <libpq-fe.h>

#include "lib/base/thread.h"
#include "protocol/reasons.h"
#include "server/store/driver.h"

#define READER_LIMIT 8
#define ANSWER_TIMEOUT_MS 10000

/* Closed while raw is NULL. It is always in pipeline mode, except within connection_script. */
struct connection {
    PGconn *raw;
    const char **prepared; /* a statement's name is its index */
    size_t prepared_count;
    bool has_refused_writes;
};

struct postgres {
    struct store base;
    char *url;

    pthread_mutex_t lock;
    pthread_cond_t reader_freed;
    struct connection readers[READER_LIMIT];
    bool reader_is_taken[READER_LIMIT];

    pthread_mutex_t writer_lock;
    struct connection writer;

    struct notifier *notifier;

    pthread_cond_t closing_begun;
    pthread_t collector;
    bool collector_running;
    bool closing;
};

static inline struct postgres *postgres_of(struct store *store)
{
    return (struct postgres *)store;
}

#define auto_result __attribute__((cleanup(result_free)))

static inline void result_free(PGresult **result)
{
    PQclear(*result);
}

#define error_unavailable(err, ...) error_refuse(err, EAGAIN, REASON_STORE_UNAVAILABLE, __VA_ARGS__)

/* Opens the connection, unless it is open and the server has not hung up. */
int connection_ensure(struct connection *connection, const char *url, struct error *err);
/* Opens a connection without changing any setting, since a pooler may share its session with
 * others. */
int connection_open_bare(struct connection *connection, const char *url, struct error *err);
void connection_close(struct connection *connection);
/* Runs up to four queries in one round trip, and gives the last one's result if ret is not NULL.
 * Outside a transaction the queries are atomic together. A connection that breaks is closed. */
int connection_run(struct connection *connection, const struct query *queries, size_t count,
                   PGresult **ret, struct error *err);
int connection_script(struct connection *connection, const char *statements, int timeout_ms,
                      struct error *err);

int postgres_check_url(const char *url, struct error *err);
int postgres_run(struct store *base, const struct query *query, struct error *err);
int postgres_script(struct store *base, const char *statements, struct error *err);
int postgres_transact(struct store *base, int flags, transaction_body body, void *context,
                      struct error *err);
void postgres_sync(struct store *base);
int postgres_stage(struct store *base, const char *name, struct error *err);
int postgres_verify(struct store *base, struct arena *arena, struct text_list *ret,
                    struct error *err);

/* Announcements, on a connection and a thread of their own. */
int notifier_start(struct postgres *store, struct error *err);
void notifier_stop(struct postgres *store);
void notifier_announce(struct store *base, const char *message);
int notifier_listen(struct store *base, store_hearer hear, void *context, struct error *err);
