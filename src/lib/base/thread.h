#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/* Holds a mutex to the end of the enclosing block. */
#define scoped_lock(mutex)                                                                         \
    __attribute__((cleanup(unlock_at_exit), unused)) pthread_mutex_t *held_lock_ = lock_now(mutex)

static inline pthread_mutex_t *lock_now(pthread_mutex_t *mutex)
{
    pthread_mutex_lock(mutex);
    return mutex;
}

static inline void unlock_at_exit(pthread_mutex_t **mutex)
{
    pthread_mutex_unlock(*mutex);
}

/* The same with a lock that readers share. */
#define scoped_read_lock(lock)                                                                     \
    __attribute__((cleanup(read_unlock_at_exit), unused)) pthread_rwlock_t *read_lock_ =           \
        read_lock_now(lock)

static inline pthread_rwlock_t *read_lock_now(pthread_rwlock_t *lock)
{
    pthread_rwlock_rdlock(lock);
    return lock;
}

static inline void read_unlock_at_exit(pthread_rwlock_t **lock)
{
    pthread_rwlock_unlock(*lock);
}

/* Starts a thread with a 512 KiB stack; detached if ret is NULL. 0 or a negative errno. */
int thread_start(void *(*run)(void *), void *argument, pthread_t *ret);

/* Condition variables here count on the steady clock, so they must come from condition_init. */
void condition_init(pthread_cond_t *condition);
/* False once the deadline (lib/base/clock.h) has passed. */
bool condition_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t deadline);
