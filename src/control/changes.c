/* Waiting for a sandbox or its operations to change. */
#include "control/internal.h"

struct stripe *stripe_of(struct control *control, const char *sandbox)
{
    unsigned hash = 0;

    while (*sandbox)
        hash = hash * 31 + (unsigned char)*sandbox++;
    return &control->stripes[hash % STRIPE_COUNT];
}

void change_announce(struct control *control, const char *sandbox)
{
    struct stripe *stripe = stripe_of(control, sandbox);
    scoped_lock(&stripe->lock);

    stripe->changes++;
    pthread_cond_broadcast(&stripe->changed);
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
        wait_for_change(stripe, seen, deadline);
    }
}
