/* What is kept off the path of requests: checkpoints, collection, and the reserve, which is a file
 * that holds disk space for the writes that must succeed on a full disk. */
#include "lib/base/log.h"
#include "server/store/sqlite.h"

#define MAINTENANCE_INTERVAL_MS 60000
#define LONG_LOG_PAGES 2000
#define RESERVE_NAME "reserve"
#define RESERVE_SIZE (16 * MIB)
/* The reserve is released in small pieces, since running guests race for whatever space is free. */
#define RESERVE_PIECE (256 * KIB)

bool reserve_release(int dir)
{
    auto_fd int fd = openat(dir, RESERVE_NAME, O_WRONLY | O_CLOEXEC);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0 || status.st_size == 0)
        return false;
    return ftruncate(fd, status.st_size > RESERVE_PIECE ? status.st_size - RESERVE_PIECE : 0) == 0;
}

/* Grows the reserve back, as far as the disk has room. */
static void reserve_fill(struct sqlite *store)
{
    scoped_lock(&store->lock);
    auto_fd int fd = openat(store->dir, RESERVE_NAME, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return;
    for (off_t size = status.st_size; size < RESERVE_SIZE; size += RESERVE_PIECE) {
        if (posix_fallocate(fd, size, RESERVE_PIECE) != 0)
            return;
    }
}

/* SQLite flushes the header of a log that starts over. This write pays for that, so that no
 * request has to. */
static void prime_log(struct sqlite *store)
{
    struct error ignored;

    (void)sql_script(&store->base, "PRAGMA user_version = 0", &ignored);
}

static void checkpoint(struct sqlite *store, int last_mode)
{
    if (store->log_pages <= 1)
        return;
    (void)sqlite3_wal_checkpoint(store->maintenance_connection, NULL);

    /* The log starts over only if a checkpoint catches up with it, so writers wait for the rest. */
    scoped_lock(&store->lock);
    (void)sqlite3_busy_timeout(store->maintenance_connection, 0);
    (void)sqlite3_wal_checkpoint_v2(store->maintenance_connection, NULL, last_mode, NULL, NULL);
    prime_log(store);
}

static void tidy(struct sqlite *store)
{
    struct error err;

    if (store_collect(&store->base, clock_wall_ms(), &err) < 0)
        log_warning("collect expired records: %s", err.text);
    /* Old pages in the log may hold environments that the database has dropped. */
    checkpoint(store, SQLITE_CHECKPOINT_TRUNCATE);
    reserve_fill(store);
}

/* False when the store is closing. */
static bool wait_for_work(struct sqlite *store, int64_t deadline)
{
    scoped_lock(&store->maintenance_lock);

    store->log_is_long = false;
    while (!store->closing && !store->log_is_long &&
           condition_wait(&store->maintenance_wanted, &store->maintenance_lock, deadline))
        continue;
    return !store->closing;
}

static void *run_maintenance(void *argument)
{
    struct sqlite *store = argument;
    int64_t next_tidy = deadline_after(MAINTENANCE_INTERVAL_MS);

    while (wait_for_work(store, next_tidy)) {
        if (deadline_left(next_tidy) > 0) {
            checkpoint(store, SQLITE_CHECKPOINT_PASSIVE);
            continue;
        }
        tidy(store);
        next_tidy = deadline_after(MAINTENANCE_INTERVAL_MS);
    }
    return NULL;
}

static int note_log_length(void *argument, sqlite3 *connection, const char *name, int pages)
{
    struct sqlite *store = argument;

    store->log_pages = pages;
    if (pages >= LONG_LOG_PAGES) {
        scoped_lock(&store->maintenance_lock);
        store->log_is_long = true;
        pthread_cond_signal(&store->maintenance_wanted);
    }
    return SQLITE_OK;
}

int maintenance_start(struct sqlite *store, struct error *err)
{
    reserve_fill(store);
    (void)sqlite3_wal_hook(store->connection, note_log_length, store);
    prime_log(store);

    int result = thread_start(run_maintenance, store, &store->maintenance_thread);
    if (result < 0)
        return error_set(err, result, "start a thread");
    store->maintenance_running = true;
    return 0;
}

void maintenance_stop(struct sqlite *store)
{
    if (!store->maintenance_running)
        return;
    pthread_mutex_lock(&store->maintenance_lock);
    store->closing = true;
    pthread_cond_signal(&store->maintenance_wanted);
    pthread_mutex_unlock(&store->maintenance_lock);
    pthread_join(store->maintenance_thread, NULL);
}
