/* Counts one connection's bytes, and holds all of a sandbox's connections to its rate. */
#pragma once

#include "lib/base/memory.h"
#include "lib/base/thread.h"

/* Starts as {PTHREAD_MUTEX_INITIALIZER}. Each direction has the whole rate. */
struct throttle {
    pthread_mutex_t lock;
    _Atomic int64_t bytes_per_second; /* 0 for no limit */
    int64_t paid_until_ns[2];
};

struct meter {
    struct throttle *throttle;
    int64_t bytes[2]; /* from the guest, and to it */
};

/* How much to read at once, so that no wait is long. */
size_t meter_portion(const struct meter *meter, size_t wanted);
/* Sleeps for as long as the rate asks. */
void meter_count(struct meter *meter, bool to_guest, size_t bytes);
