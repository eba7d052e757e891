#include "keeper/monitor/lease_follower.h"

#include "keeper/monitor/ending.h"
#include "keeper/monitor/fence.h"
#include "keeper/monitor/freeze.h"
#include "keeper/monitor/guest.h"
#include "lib/base/log.h"

static _Atomic bool is_thawing;

static void thaw(struct keeper *keeper)
{
    struct error err;

    is_thawing = true;
    if (guest_thaw_or_fail(keeper, &err) < 0)
        keeper_exit(keeper);
    is_thawing = false;
}

static void freeze_or_thaw(struct keeper *keeper)
{
    bool is_out = fence_catch_up();
    struct error err;

    if (keeper->state != KEEPER_RUNNING || keeper->is_fenced == is_out)
        return;
    if (is_out && guest_freeze(keeper, &err) == 0) {
        keeper->is_fenced = true;
        log_warning("frozen: the node's lease has run out");
    } else if (!is_out) {
        thaw(keeper);
    }
}

/* True if the guest is in the state that the lease calls for, as far as anything can be done now.
 */
static bool try_to_settle(struct keeper *keeper)
{
    if (fence_catch_up() == keeper->is_fenced)
        return true;
    if (pthread_mutex_trylock(&keeper->lifecycle) != 0)
        return false;
    freeze_or_thaw(keeper);
    bool is_settled = keeper->state == KEEPER_PAUSED || fence_catch_up() == keeper->is_fenced;
    pthread_mutex_unlock(&keeper->lifecycle);
    return is_settled;
}

/* The thread looks again halfway to the lease's end, so that the enforcer seldom has old news. */
static void *follow(void *keeper)
{
    for (;;) {
        bool is_settled = try_to_settle(keeper);
        int64_t now = clock_boot_ms();
        int64_t left = fence_until_ms() - now;

        fence_sleep_until(now + (!is_settled || left <= 0 ? FENCE_GLANCE_MS
                                 : left > FENCE_GLANCE_MS ? left / 2
                                                          : left));
    }
    return NULL;
}

int lease_follower_start(struct keeper *keeper, struct error *err)
{
    int result = fence_is_in_use() ? thread_start(follow, keeper, NULL) : 0;

    return result < 0 ? error_set(err, result, "start a thread") : 0;
}

void lease_follower_await_thaw(struct keeper *keeper)
{
    if (!keeper->is_fenced && !is_thawing)
        return;
    scoped_lock(&keeper->lifecycle);
    freeze_or_thaw(keeper);
}
