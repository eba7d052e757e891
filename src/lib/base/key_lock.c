#include "lib/base/key_lock.h"

void key_locks_free(struct key_locks *locks)
{
    hash_map_free(&locks->held);
}

struct key_lock key_lock_take(struct key_locks *locks, const char *key)
{
    scoped_lock(&locks->mutex);

    while (!hash_map_set(&locks->held, key, NULL))
        pthread_cond_wait(&locks->released, &locks->mutex);
    return (struct key_lock){locks, key};
}

struct key_lock key_lock_try(struct key_locks *locks, const char *key)
{
    scoped_lock(&locks->mutex);

    return (struct key_lock){hash_map_set(&locks->held, key, NULL) ? locks : NULL, key};
}

void key_lock_release(struct key_lock *lock)
{
    struct key_locks *locks = take_pointer(lock->locks);

    if (!locks)
        return;
    scoped_lock(&locks->mutex);
    (void)hash_map_remove(&locks->held, lock->key);
    pthread_cond_broadcast(&locks->released);
}
