/* Waiting for a sandbox or its operations to change. */
#include "server/control/internal.h"

/* Word from another replica can get lost. */
#define CLUSTER_GLANCE_MS 1000

struct stripe *stripe_of(struct control *control, const char *sandbox)
{
    unsigned hash = 0;

    while (*sandbox)
        hash = hash * 31 + (unsigned char)*sandbox++;
    return &control->stripes[hash % STRIPE_COUNT];
}

static void wake_waiters(struct stripe *stripe)
{
    scoped_lock(&stripe->lock);

    stripe->changes++;
    pthread_cond_broadcast(&stripe->changed);
}

void change_announce(struct control *control, const char *sandbox)
{
    wake_waiters(stripe_of(control, sandbox));
    store_announce(control->store, sandbox);
}

void change_hear(void *context, const char *sandbox)
{
    struct control *control = context;

    for (size_t i = 0; !sandbox && i < STRIPE_COUNT; i++)
        wake_waiters(&control->stripes[i]);
    if (sandbox) {
        wake_waiters(stripe_of(control, sandbox));
        runner_nudge(control, sandbox);
    }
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

int change_await(struct control *control, const char *sandbox, int64_t deadline, change_check check,
                 void *context, struct error *err)
{
    struct stripe *stripe = stripe_of(control, sandbox);

    for (;;) {
        uint64_t seen = count_changes(stripe);
        int result = check(control, context, err);

        if (result != 0 || deadline_left(deadline) == 0)
            return result;
        bool is_long = deadline == FOREVER || deadline_left(deadline) > CLUSTER_GLANCE_MS;
        wait_for_change(stripe, seen,
                        control->node_connector && is_long ? deadline_after(CLUSTER_GLANCE_MS)
                                                           : deadline);
    }
}
