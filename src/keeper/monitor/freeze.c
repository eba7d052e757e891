/* With R for the node's disk reserve, as the host's free room shrinks:
 *
 *   under 1/2 R   a guest that has just written is frozen
 *   under 1/4 R   so is any guest whose VMM would pass a failed write on to it
 *   none          a VMM that can, stalls its guest at the write that failed
 *
 * A frozen guest goes on at 3/4 R. Each keeper does this alone, so it holds while the server is
 * down. */
#include "keeper/monitor/freeze.h"

#include <sys/statvfs.h>

#include "keeper/monitor/fence.h"
#include "lib/base/log.h"
#include "protocol/lease.h"

#define RECENT_WRITE_MS 1000
/* A write can fail although there seems to be room, and should not be retried without a break. */
#define SHORTEST_WAIT_MS 1000

static int64_t frozen_until;

int guest_freeze(struct keeper *keeper, struct error *err)
{
    if (keeper_is_frozen(keeper))
        return 0;
    if (fence_has_halted())
        return error_fenced(err);
    if (vmm_pause(keeper->vmm, err) < 0)
        return error_pass(err);
    fence_note_cpus_stopped();
    if (vmm_pause_cuts_link(keeper->vmm))
        return worker_do(keeper->worker, (struct keeper_command){COMMAND_DISCONNECT_LINK}, err);
    return 0;
}

int64_t disk_free_bytes(const struct keeper *keeper)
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
    FOR_EACH (volume, keeper->machine.volumes) {
        if (was_just_written(keeper->dir, volume->file))
            return true;
    }
    return was_just_written(keeper->dir, SANDBOX_DISK);
}

bool disk_is_too_full(struct keeper *keeper)
{
    int64_t room = disk_free_bytes(keeper), reserve = keeper->disk_reserve_bytes;

    if (keeper->waits_for_disk)
        return room < DISK_ROOM_TO_GO_ON(reserve) || deadline_left(frozen_until);
    return vmm_has_stalled(keeper->vmm) || (room < reserve / 2 && is_writing(keeper)) ||
           (room < reserve / 4 && !vmm_can_stall(keeper->vmm));
}

bool freeze_if_disk_is_too_full(struct keeper *keeper)
{
    struct error err;

    if (!keeper->waits_for_disk && disk_is_too_full(keeper) && guest_freeze(keeper, &err) == 0) {
        keeper->waits_for_disk = true;
        frozen_until = deadline_after(SHORTEST_WAIT_MS);
        log_warning("frozen: the host's disk is full");
    }
    return keeper->waits_for_disk;
}
