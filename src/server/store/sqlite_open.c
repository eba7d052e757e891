#include <stdio.h>

#include "server/store/sqlite.h"

#define VFS_NAME "berth"
#define BUSY_TIMEOUT_MS 5000

/* Temporary tables stay in memory, since no folder for them may be writable. Freed space is
 * zeroed, since it may have held a command's environment. */
static const char settings[] = "PRAGMA journal_mode = WAL;"
                               "PRAGMA synchronous = NORMAL;"
                               "PRAGMA wal_autocheckpoint = 0;"
                               "PRAGMA temp_store = MEMORY;"
                               "PRAGMA secure_delete = ON;"
                               "PRAGMA foreign_keys = ON;"
                               "PRAGMA cache_size = -32768;";

static int keep_path(sqlite3_vfs *vfs, const char *path, int size, char *ret)
{
    return text_set(ret, size, path) ? SQLITE_OK : SQLITE_CANTOPEN;
}

static sqlite3_vfs *system_vfs;

/* The methods of one kind of file, with the read replaced. */
struct file_methods {
    sqlite3_io_methods own;
    const sqlite3_io_methods *system;
};

/* SQLite would report EIO, among others, as a damaged database. */
static int read_file(sqlite3_file *file, void *into, int count, sqlite3_int64 offset)
{
    const struct file_methods *methods = (const struct file_methods *)file->pMethods;
    int result = methods->system->xRead(file, into, count, offset);

    return result == SQLITE_IOERR_CORRUPTFS ? SQLITE_IOERR_READ : result;
}

static int open_file(sqlite3_vfs *vfs, const char *name, sqlite3_file *file, int flags,
                     int *ret_flags)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct file_methods kinds[4];
    int result = system_vfs->xOpen(vfs, name, file, flags, ret_flags);
    scoped_lock(&lock);

    for (size_t i = 0; result == SQLITE_OK && i < COUNT_OF(kinds); i++) {
        if (!kinds[i].system) {
            kinds[i] = (struct file_methods){*file->pMethods, file->pMethods};
            kinds[i].own.xRead = read_file;
        }
        if (kinds[i].system == file->pMethods) {
            file->pMethods = &kinds[i].own;
            break;
        }
    }
    return result;
}

/* SQLite's own VFS would resolve /proc/self/fd/N to the folder's real path, which may be too long
 * for it, or closed to this process. */
static void register_vfs(void)
{
    static sqlite3_vfs vfs;

    system_vfs = sqlite3_vfs_find("unix");
    vfs = *system_vfs;
    vfs.xOpen = open_file;
    vfs.zName = VFS_NAME;
    vfs.xFullPathname = keep_path;
    (void)sqlite3_vfs_register(&vfs, false);
}

int open_connection(int dir, sqlite3 **connection, struct error *err)
{
    static pthread_once_t registered = PTHREAD_ONCE_INIT;
    char path[64];

    pthread_once(&registered, register_vfs);
    (void)snprintf(path, sizeof(path), "/proc/self/fd/%d/" DATABASE_NAME, dir);
    if (sqlite3_open_v2(path, connection, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, VFS_NAME))
        return sqlite_error(*connection, err);
    (void)sqlite3_busy_timeout(*connection, BUSY_TIMEOUT_MS);
    return 0;
}

/* SQLite would make the database readable by all. It gives its other files the database's mode. */
static int make_private_file(int dir, struct error *err)
{
    auto_fd int fd = openat(dir, DATABASE_NAME, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    return fd < 0 && errno != EEXIST ? error_set(err, errno, "create it") : 0;
}

static int check_untouched(struct sqlite *store, struct error *err)
{
    /* Closing would otherwise fold a log that a newer berth left into the database. */
    (void)sqlite3_db_config(store->connection, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE,
                            (int)file_exists(store->dir, LOG_NAME), NULL);
    if (schema_check(&store->base, err) < 0)
        return error_pass(err);
    (void)sqlite3_db_config(store->connection, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);
    return 0;
}

static int set_up(struct sqlite *store, struct error *err)
{
    if (make_private_file(store->dir, err) < 0 ||
        open_connection(store->dir, &store->connection, err) < 0 ||
        check_untouched(store, err) < 0 || sql_script(&store->base, settings, err) < 0 ||
        schema_migrate(&store->base, err) < 0 ||
        open_connection(store->dir, &store->maintenance_connection, err) < 0)
        return error_pass(err);
    if (sqlite3_exec(store->maintenance_connection, settings, NULL, NULL, NULL))
        return sqlite_error(store->maintenance_connection, err);

    /* The log stays the same file for as long as a connection is open. What the last process left
     * in it may not have been flushed, and is about to be acted on. */
    store->log_fd = openat(store->dir, LOG_NAME, O_RDWR | O_CLOEXEC);
    if (store->log_fd < 0 || fdatasync(store->log_fd) < 0)
        return error_set(err, errno, "flush " LOG_NAME);
    if (file_sync(store->dir, ".", err) < 0)
        return error_pass(err);
    return maintenance_start(store, err);
}

static void sqlite_close(struct store *base)
{
    struct sqlite *store = sqlite_of(base);

    maintenance_stop(store);
    for (size_t i = 0; i < store->prepared_count; i++)
        (void)sqlite3_finalize(store->prepared[i].statement);
    free(store->prepared);
    (void)sqlite3_close(store->maintenance_connection);
    (void)sqlite3_close(store->connection);
    close_fd(&store->log_fd);
    close_fd(&store->dir);
    free(store);
}

static const struct driver driver = {
    .run = sqlite_run,
    .script = sqlite_script,
    .transact = sqlite_transact,
    .sync = sqlite_sync,
    .stage = sqlite_stage,
    .verify = sqlite_verify,
    .close = sqlite_close,
    .find_table = "SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = $1",
};

static int try_open(int dir, struct store **ret, struct error *err)
{
    struct sqlite *store = alloc_zeroed(sizeof(*store));

    store->base.driver = &driver;
    store->log_fd = -1;
    store->lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    pthread_mutex_init(&store->sync_lock, NULL);
    pthread_mutex_init(&store->maintenance_lock, NULL);
    condition_init(&store->synced);
    condition_init(&store->maintenance_wanted);
    store->dir = fcntl(dir, F_DUPFD_CLOEXEC, 3);

    int result = store->dir < 0 ? error_set(err, errno, "keep its folder") : set_up(store, err);
    if (result < 0) {
        store_close(&store->base);
        return result;
    }
    *ret = &store->base;
    return 0;
}

int store_open(int dir, struct store **ret, struct error *err)
{
    while (try_open(dir, ret, err) < 0) {
        if (err->code != ENOSPC || !reserve_release(dir))
            return error_wrap(err, "open " DATABASE_NAME);
    }
    return 0;
}
