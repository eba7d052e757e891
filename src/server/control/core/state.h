/* What control holds in memory. Only control's own files include this.
 *
 * The store is the only truth, and it is also the queue. A request adds an operation to it, a
 * runner (operations/runner.c) works through one sandbox's operations, and a thread for each node
 * (watch/node_watch.c) records what that node reports. Memory holds only who is working and who is
 * waiting. */
#pragma once

#include "lib/base/key_lock.h"
#include "server/control/core/caller.h"
#include "server/store/sandboxes.h"

#define STRIPE_COUNT 64

/* Sandboxes are spread over the stripes by id, so that a change wakes few waiters. */
struct stripe {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    uint64_t changes;
    struct runner *runners;
};

struct control {
    struct store *store;
    struct node_links *nodes;
    /* NULL on a lone host. Nothing in cluster/ is called then. */
    struct cluster *cluster;

    char operator_hash[HASH_SIZE];
    struct sandbox_size default_size;
    struct usage capacity; /* of a lone host */
    struct uuid run;       /* new at each start */

    _Atomic bool closing;
    int closing_fd; /* readable once closing is set */
    _Atomic bool shutting_down;
    pthread_mutex_t shutdown_lock;
    /* A request shares this from its check of shutting_down to its commit. */
    pthread_rwlock_t admission_lock;
    /* Whoever begins work on a node shares this. The start of a backup holds it alone. */
    pthread_rwlock_t backup_lock;

    pthread_t scheduler;
    bool has_scheduler;
    /* Tells the scheduler that a snapshot may no longer be needed, or a volume may have work. */
    _Atomic bool needs_cleanup;

    struct stripe stripes[STRIPE_COUNT];
    struct key_locks idempotency_keys;
    struct key_locks volume_work; /* by id, for the thread that does the volume's operations */
};

/* For a small change that must work on a full disk too, and is on disk when this returns. */
int commit_durably(struct control *control, transaction_body body, void *context,
                   struct error *err);
int refuse_during_shutdown(const struct control *control, struct error *err);
