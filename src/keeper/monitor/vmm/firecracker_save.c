/* A restored guest's memory is a private mapping of a file. It is copied as under QEMU, and
 * Firecracker gives only the devices' state.
 *
 * A booted guest's memory is anonymous, and cannot be told from Firecracker's own. So Firecracker
 * keeps an image of it, which each save brings up to date with the changed pages, and the snapshot
 * gets a copy. Either way a hole only ever stands for zeros, whatever the filesystem makes of it.
 */
#include "keeper/monitor/vmm/firecracker_save.h"

#include <stdio.h>

#include "keeper/monitor/vmm/firecracker_run.h"
#include "lib/base/copy.h"

/* Present while Firecracker's image and its log of changed pages add up to the guest's memory. It
 * has the second name during a save, so after a kill the next one writes every page. */
#define IMAGE_IS_TRACKED VM_FOLDER "/image-is-tracked"
#define IMAGE_IS_IN_DOUBT VM_FOLDER "/image-is-in-doubt"
#define STATE_LIMIT (16 * MIB)

int firecracker_save_prepare_boot(struct vmm *vmm, struct error *err)
{
    return file_replace(vmm->dir, IMAGE_IS_TRACKED, bytes_of_text(""), 0600, SURVIVES_CRASH, err);
}

/* 1 or 0. In a booted VM's jail, nothing is mounted on the empty file. */
static int was_restored(struct vmm *vmm, struct error *err)
{
    auto_fd int memory = jail_open_proc(&vmm->jail, "root/" FIRECRACKER_MEMORY, err);
    struct stat status;

    if (memory < 0)
        return error_pass(err);
    return fstat(memory, &status) < 0 ? error_set(err, errno, "examine the VM's memory")
                                      : status.st_size > 0;
}

/* Firecracker's devices stand still for as long as the guest is paused. */
static int save_mapped_memory(struct vmm *vmm, int folder, int ahead, struct error *err)
{
    if (driver_command(vmm, (struct keeper_command){COMMAND_VMM_SAVE_DEVICES}, NO_FDS, NULL, err) <
        0)
        return error_pass(err);
    return driver_finish_memory(vmm, folder, ahead, err);
}

struct hole {
    off_t start, end;
};

/* A missing image is one hole. */
static void list_holes(struct vmm *vmm, struct buffer *into)
{
    struct error missing;
    auto_fd int image = firecracker_run_open(vmm->dir, FIRECRACKER_NEW_MEMORY, O_RDONLY, &missing);
    struct hole hole = {0, vmm->memory_bytes};
    const off_t size = hole.end;

    if (image == -ENOENT)
        buffer_append(into, bytes_of(&hole, sizeof(hole)));
    for (hole.end = 0; image >= 0 && hole.end < size;) {
        hole.start = lseek(image, hole.end, SEEK_HOLE);
        hole.end = hole.start < 0 ? -1 : lseek(image, hole.start, SEEK_DATA);
        if (hole.end < 0 && errno == ENXIO)
            hole.end = size;
        if (hole.start < 0 || hole.end <= hole.start)
            return;
        buffer_append(into, bytes_of(&hole, sizeof(hole)));
    }
}

static void punch_holes(struct vmm *vmm, const struct buffer *holes)
{
    struct error missing;
    auto_fd int image = firecracker_run_open(vmm->dir, FIRECRACKER_NEW_MEMORY, O_WRONLY, &missing);
    const struct hole *hole = (const void *)holes->ptr;

    for (size_t left = holes->len / sizeof(*hole); image >= 0 && left; left--, hole++)
        (void)fallocate(image, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, hole->start,
                        hole->end - hole->start);
}

/* Firecracker keeps its log of changed pages when it finds no room for them. That matters, since a
 * save of every page would need far more room than the one that failed. The holes that it filled
 * meanwhile are made again, so that other sandboxes get that room back. */
static int update_image(struct vmm *vmm, struct error *err)
{
    bool was_tracked = renameat(vmm->dir, IMAGE_IS_TRACKED, vmm->dir, IMAGE_IS_IN_DOUBT) == 0;
    auto_buffer struct buffer holes = {0};

    if (!was_tracked && errno != ENOENT)
        return error_set(err, errno, "rename " IMAGE_IS_TRACKED);
    list_holes(vmm, &holes);

    struct keeper_command save = {COMMAND_VMM_SAVE_MEMORY, .only_changes = was_tracked};
    struct keeper_reply reply;
    int result = driver_command(vmm, save, NO_FDS, &reply, err);
    if (result < 0 && !(was_tracked && reply.result.knows_changes)) {
        firecracker_run_remove(vmm->dir, FIRECRACKER_NEW_MEMORY);
        return result;
    }
    if (result < 0)
        punch_holes(vmm, &holes);
    (void)renameat(vmm->dir, IMAGE_IS_IN_DOUBT, vmm->dir, IMAGE_IS_TRACKED);
    return result;
}

/* A copy, since Firecracker can still write to its own. */
static int save_anonymous_memory(struct vmm *vmm, int folder, struct error *err)
{
    struct stat status;

    if (update_image(vmm, err) < 0)
        return error_pass(err);
    auto_fd int image = firecracker_run_open(vmm->dir, FIRECRACKER_NEW_MEMORY, O_RDONLY, err);
    if (image < 0)
        return error_pass(err);
    if (fstat(image, &status) < 0 || status.st_size != vmm->memory_bytes)
        return error_say(err, EPROTO, "Firecracker wrote a memory file of the wrong size");

    auto_fd int copy = file_clone(image, folder, "memory", 0444, err);
    return copy < 0 ? error_pass(err) : 0;
}

static int keep_state(struct vmm *vmm, int folder, struct error *err)
{
    auto_fd int written = firecracker_run_open(vmm->dir, FIRECRACKER_NEW_STATE, O_RDONLY, err);
    auto_buffer struct buffer state = {0};

    if (written < 0)
        return error_pass(err);
    int result = io_read_to_end(written, STATE_LIMIT, &state);
    if (result < 0)
        return error_set(err, result, "read Firecracker's device state");
    return file_replace(folder, "state", buffer_bytes(&state), 0444, SURVIVES_CRASH, err);
}

int firecracker_save_ahead(struct vmm *vmm, int folder, struct error *err)
{
    return was_restored(vmm, err) > 0 ? driver_copy_memory(vmm, folder, err) : -1;
}

int firecracker_save(struct vmm *vmm, int folder, int ahead, struct error *err)
{
    int restored = was_restored(vmm, err);

    firecracker_run_remove(vmm->dir, FIRECRACKER_NEW_STATE);
    if (restored < 0 || (restored ? save_mapped_memory(vmm, folder, ahead, err)
                                  : save_anonymous_memory(vmm, folder, err)) < 0)
        return error_pass(err);
    return keep_state(vmm, folder, err);
}
