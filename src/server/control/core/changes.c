#include "server/control/core/changes.h"

/* An announcement from another replica can get lost, so waiters look again this often. */
#define CLUSTER_RECHECK_MS 1000

struct stripe *stripe_of(struct control *control, const char *id)
{
    unsigned hash = 0;

    while (*id)
        hash = hash * 31 + (unsigned char)*id++;
    return &control->stripes[hash % STRIPE_COUNT];
}

static void wake_waiters(struct stripe *stripe)
{
    scoped_lock(&stripe->lock);

    stripe->changes++;
    pthread_cond_broadcast(&stripe->changed);
}

void change_announce(struct control *control, const char *id)
{
    wake_waiters(stripe_of(control, id));
    store_announce(control->store, id);
}

void change_wake(struct control *control, const char *id)
{
    for (size_t i = 0; !id && i < STRIPE_COUNT; i++)
        wake_waiters(&control->stripes[i]);
    if (id)
        wake_waiters(stripe_of(control, id));
}

static uint64_t count_changes(struct stripe *stripe)
{
    scoped_lock(&stripe->lock);

    return stripe->changes;
}

static void wait_for_change(struct stripe *stripe, uint64_t seen, int64_t deadline)
{
    scoped_lock(&stripe->lock);

    while (stripe->changes == seen && condition_wait(&stripe->changed, &stripe->lock, deadline))
        continue;
}

int change_await(struct control *control, const char *id, int64_t deadline, change_check check,
                 void *context, struct error *err)
{
    struct stripe *stripe = stripe_of(control, id);

    for (;;) {
        uint64_t seen = count_changes(stripe);
        int result = check(control, context, err);

        if (result != 0 || deadline_left(deadline) == 0)
            return result;
        bool is_long = deadline == FOREVER || deadline_left(deadline) > CLUSTER_RECHECK_MS;
        wait_for_change(stripe, seen,
                        control->cluster && is_long ? deadline_after(CLUSTER_RECHECK_MS)
                                                    : deadline);
    }
}
