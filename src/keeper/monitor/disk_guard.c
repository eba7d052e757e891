/* With R for the node's disk reserve, as the host's free room shrinks:
 *
 *   under 1/2 R   a guest that has just written is frozen
 *   under 1/4 R   so is any guest whose VMM would pass a failed write on to it
 *   none          a VMM that can, stalls its guest at the write that failed
 *
 * A frozen guest goes on at 3/4 R. Each keeper does this alone, so it holds while the server is
 * down. */
#include "keeper/monitor/disk_guard.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/statvfs.h>

#include "keeper/monitor/guest.h"
#include "lib/base/log.h"

#define CALM_GLANCE_MS 250
/* More than all writers together take of a disk. */
#define FASTEST_BYTES_PER_MS (4 * MIB)
#define RECENT_WRITE_MS 1000
/* A write can fail although there seems to be room, and should not be retried without a break. */
#define SHORTEST_WAIT_MS 1000

static int64_t frozen_until;

static int64_t free_bytes(const struct keeper *keeper)
{
    struct statvfs disk;

    return fstatvfs(keeper->dir, &disk) < 0 ? INT64_MAX : (int64_t)(disk.f_bavail * disk.f_frsize);
}

static bool was_just_written(int dir, const char *drive)
{
    struct stat status;

    return fstatat(dir, drive, &status, 0) == 0 &&
           clock_wall_ms() - (status.st_mtim.tv_sec * 1000 + status.st_mtim.tv_nsec / 1000000) <
               RECENT_WRITE_MS;
}

static bool is_writing(const struct keeper *keeper)
{
    const json_t *volumes = json_object_get(keeper->machine, "volumes");

    for (size_t i = 0; i < json_array_size(volumes); i++) {
        if (was_just_written(keeper->dir, json_get_text(json_array_get(volumes, i), "file", "")))
            return true;
    }
    return was_just_written(keeper->dir, SANDBOX_DISK);
}

bool disk_guard_objects(struct keeper *keeper)
{
    int64_t room = free_bytes(keeper), reserve = keeper->disk_reserve_bytes;

    if (keeper->waits_for_disk)
        return room < DISK_ROOM_TO_GO_ON(reserve) || deadline_left(frozen_until);
    return vmm_has_stalled(keeper->vmm) || (room < reserve / 2 && is_writing(keeper)) ||
           (room < reserve / 4 && !vmm_can_stall(keeper->vmm));
}

bool disk_guard_intervene(struct keeper *keeper)
{
    struct error err;

    if (!keeper->waits_for_disk && disk_guard_objects(keeper) && guest_freeze(keeper, &err) == 0) {
        keeper->waits_for_disk = true;
        frozen_until = deadline_after(SHORTEST_WAIT_MS);
        log_warning("frozen: the host's disk is full");
    }
    return keeper->waits_for_disk;
}

struct stand_in {
    struct keeper *keeper;
    int dismissal;
};

static void *stand_in_for_guard(void *argument)
{
    const struct stand_in *stand_in = argument;

    while (io_wait(stand_in->dismissal, POLLIN, deadline_after(DISK_GLANCE_MS)) == -ETIMEDOUT)
        (void)disk_guard_intervene(stand_in->keeper);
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
    if (keeper->state == KEEPER_RUNNING && disk_guard_intervene(keeper) &&
        !disk_guard_objects(keeper) && guest_thaw_or_fail(keeper, &err) < 0)
        exit(EXIT_SUCCESS);
    keeper_set_condition(keeper, keeper->waits_for_disk ? CONDITION_DISK_FULL
                                 : vmm_filesystem_has_failed(keeper->vmm)
                                     ? CONDITION_FILESYSTEM_FAILED
                                     : "");
    if (keeper->state != KEEPER_RUNNING || keeper->waits_for_disk)
        return CALM_GLANCE_MS;

    int64_t safe_ms = (free_bytes(keeper) - keeper->disk_reserve_bytes / 2) / FASTEST_BYTES_PER_MS;
    return safe_ms < DISK_GLANCE_MS ? DISK_GLANCE_MS : (int)min_size(safe_ms, CALM_GLANCE_MS);
}

void *disk_guard_run(void *keeper)
{
    for (;;)
        clock_sleep_ms(look(keeper));
    return NULL;
}
