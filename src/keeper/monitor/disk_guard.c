#include "keeper/monitor/disk_guard.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "keeper/monitor/ending.h"
#include "keeper/monitor/freeze.h"
#include "keeper/monitor/guest.h"
#include "protocol/condition.h"

#define CALM_GLANCE_MS 250
/* More than all writers together take of a disk. */
#define FASTEST_BYTES_PER_MS (4 * MIB)

struct stand_in {
    struct keeper *keeper;
    int dismissal;
};

static void *stand_in_for_guard(void *argument)
{
    const struct stand_in *stand_in = argument;

    while (io_wait(stand_in->dismissal, POLLIN, deadline_after(DISK_GLANCE_MS)) == -ETIMEDOUT)
        (void)freeze_if_disk_is_too_full(stand_in->keeper);
    return NULL;
}

int disk_guard_save_ahead(struct keeper *keeper, int folder)
{
    if (keeper->state != KEEPER_RUNNING || keeper->waits_for_disk)
        return -1;
    if (vmm_can_stall(keeper->vmm))
        return vmm_save_ahead(keeper->vmm, folder);

    auto_fd int dismissal = eventfd(0, EFD_CLOEXEC);
    struct stand_in stand_in = {keeper, dismissal};
    pthread_t thread;
    if (dismissal < 0 || thread_start(stand_in_for_guard, &stand_in, &thread) < 0)
        return -1;

    int ahead = vmm_save_ahead(keeper->vmm, folder);
    (void)eventfd_write(dismissal, 1);
    pthread_join(thread, NULL);
    return ahead;
}

/* Returns the time until the next look. */
static int look(struct keeper *keeper)
{
    scoped_lock(&keeper->lifecycle);
    struct error err;

    /* An idle policy must not take a frozen guest for one that has nothing to do. */
    if (keeper->waits_for_disk)
        keeper->activity.last_ms = clock_wall_ms();
    if (keeper->state == KEEPER_RUNNING && freeze_if_disk_is_too_full(keeper) &&
        !disk_is_too_full(keeper) && guest_thaw_or_fail(keeper, &err) < 0)
        keeper_exit(keeper);
    keeper_set_condition(keeper, keeper->waits_for_disk ? CONDITION_DISK_FULL
                                 : keeper->worker->has_seen_filesystem_failure
                                     ? CONDITION_FILESYSTEM_FAILED
                                     : "");
    if (keeper->state != KEEPER_RUNNING || keeper->waits_for_disk)
        return CALM_GLANCE_MS;

    int64_t safe_ms =
        (disk_free_bytes(keeper) - keeper->disk_reserve_bytes / 2) / FASTEST_BYTES_PER_MS;
    return safe_ms < DISK_GLANCE_MS ? DISK_GLANCE_MS : (int)min_size(safe_ms, CALM_GLANCE_MS);
}

void *disk_guard_run(void *keeper)
{
    for (;;)
        clock_sleep_ms(look(keeper));
    return NULL;
}
