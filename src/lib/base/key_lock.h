/* Locks that are named by a key, such as an id. A lock takes memory only while it is held. */
#pragma once

#include "lib/base/hash_map.h"
#include "lib/base/thread.h"

struct key_locks {
    pthread_mutex_t mutex;
    pthread_cond_t released;
    struct hash_map held;
};

#define KEY_LOCKS_INITIALIZER {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER}

/* No lock may be held. */
void key_locks_free(struct key_locks *locks);

/* A held lock, which borrows its key. locks is NULL if none is held. */
struct key_lock {
    struct key_locks *locks;
    const char *key;
};

#define auto_key_lock __attribute__((cleanup(key_lock_release), unused))

/* Waits until no other thread holds the key. */
struct key_lock key_lock_take(struct key_locks *locks, const char *key);
/* Holds nothing if another thread has the key. */
struct key_lock key_lock_try(struct key_locks *locks, const char *key);
void key_lock_release(struct key_lock *lock);
