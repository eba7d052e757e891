/* Control's database: SQLite on a lone host, and PostgreSQL in a cluster. The other headers here
 * have the queries of each table.
 *
 * All of it is thread-safe. Each function is atomic by itself, and store_transact makes several
 * atomic together. A lookup returns 1 if it found the row and 0 if not. Lists and the text in them
 * go into the caller's arena. A full disk is ENOSPC with the reason "host_disk_full". */
#pragma once

#include "server/store/records.h"

#define HASH_SIZE 65

struct store;

/* Opens or makes berth.db in the folder. One from a newer berth is refused untouched, with
 * EPROTONOSUPPORT. */
int store_open(int dir, struct store **ret, struct error *err);
/* The same in the PostgreSQL database at a libpq URL, which replicas may share. While it cannot be
 * reached, this and every other call fail with EAGAIN and the reason "store_unavailable". A write
 * that fails so may have been committed; the store never repeats it. */
int store_open_postgres(const char *url, struct store **ret, struct error *err);
/* store may be NULL. */
void store_close(struct store *store);

bool store_is_shared(const struct store *store);
/* The database's wall clock, on which all replicas agree. */
int store_clock(struct store *store, int64_t *ret_ms, struct error *err);
/* Copies every row from SQLite into a shared store that has none (else ENOTEMPTY), or on a failure
 * copies nothing. The shared store then has all the sandboxes, snapshots and volumes on that node.
 */
int store_copy(struct store *from, struct store *to, const char *node, struct error *err);

#define ANNOUNCEMENT_SIZE 256

/* message is NULL when some may have been missed. It runs on a thread of the store. */
typedef void (*store_hearer)(void *context, const char *message);

/* Tells the other replicas, if it can, and never waits. It is no part of a transaction, so announce
 * a change after its commit. A message is not empty; equal ones may be heard as one. */
void store_announce(struct store *store, const char *message);
/* A store has at most one listener. hear may be called until store_close returns. */
int store_listen(struct store *store, store_hearer hear, void *context, struct error *err);

/* A commit always survives the process. */
enum transaction_flags {
    TRANSACTION_DURABLE = 1,   /* it survives a power cut once store_sync has returned */
    TRANSACTION_ESSENTIAL = 2, /* on a full disk it may draw on the reserve */
};

/* May be run again after a rollback. A negative result rolls back. */
typedef int (*transaction_body)(struct store *store, void *context, struct error *err);

/* Returns what the body returned. */
int store_transact(struct store *store, int flags, transaction_body body, void *context,
                   struct error *err);
/* Waits until every durable commit so far is on disk. Callers share one flush, and it holds up
 * no other use of the store. */
void store_sync(struct store *store);
/* Removes what has expired by this time. The store does so itself, once a minute. */
int store_collect(struct store *store, int64_t now_ms, struct error *err);

/* Which sandboxes, snapshots or volumes a page lists. */
struct list_filter {
    const char *project;
    const char *before; /* an id, or NULL */
    /* With a name, a row must match one of these three. The other two may be NULL. */
    const char *name;
    const char *id;
    const char *short_prefix;
    size_t limit;
    const char *sandbox; /* of snapshots; NULL for any */
};
