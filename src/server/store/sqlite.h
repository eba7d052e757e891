/* The SQLite driver's own state.
 *
 * One connection does all reads and writes, under a lock, and never flushes a commit. store_sync
 * flushes the write-ahead log outside that lock, and a thread with a second connection moves the
 * log into the database. So a write that need not be durable never waits for one that must. */
#pragma once

#include <sqlite3.h>

#include "lib/base/thread.h"
#include "server/store/driver.h"

#define DATABASE_NAME "berth.db"
#define LOG_NAME DATABASE_NAME "-wal"

struct prepared {
    const char *text;
    sqlite3_stmt *statement;
};

struct sqlite {
    struct store base;
    int dir;
    int log_fd;

    pthread_mutex_t lock; /* recursive */
    sqlite3 *connection;
    struct prepared *prepared;
    size_t prepared_count;

    pthread_mutex_t sync_lock;
    pthread_cond_t synced;
    _Atomic uint64_t durable_commits;
    uint64_t synced_commits;
    bool syncing;

    pthread_mutex_t maintenance_lock;
    pthread_cond_t maintenance_wanted;
    sqlite3 *maintenance_connection;
    pthread_t maintenance_thread;
    bool maintenance_running;
    _Atomic int log_pages;
    bool log_is_long;
    bool closing;
};

static inline struct sqlite *sqlite_of(struct store *store)
{
    return (struct sqlite *)store;
}

int sqlite_run(struct store *base, const struct query *query, struct error *err);
int sqlite_script(struct store *base, const char *statements, struct error *err);
int sqlite_transact(struct store *base, int flags, transaction_body body, void *context,
                    struct error *err);
void sqlite_sync(struct store *base);
int sqlite_stage(struct store *base, const char *name, struct error *err);
int sqlite_verify(struct store *base, struct arena *arena, struct text_list *ret,
                  struct error *err);

/* Turns the connection's last failure into an error. */
int sqlite_error(sqlite3 *connection, struct error *err);

int open_connection(int dir, sqlite3 **connection, struct error *err);

int maintenance_start(struct sqlite *store, struct error *err);
void maintenance_stop(struct sqlite *store);
/* Gives a piece of the reserve back to the filesystem. False if none is left. */
bool reserve_release(int dir);
