#include "guest/volumes.h"

#include <sys/mount.h>

#include "guest/paths.h"
#include "lib/base/thread.h"
#include "protocol/link/fields.h"
#include "protocol/link/guest_machine.h"
#include "protocol/link/system_ops.h"

#define DRIVER "/sys/bus/virtio/drivers/virtio_blk/"
#define RESIZE_TIMEOUT_MS 60000

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* Each slot's device, such as "virtio3". Unlike "vdd", such a name stays the same when the drive is
 * probed again. */
static char *devices[GUEST_VOLUME_SLOTS];
static char *mounted[GUEST_VOLUME_SLOTS]; /* where, or NULL */

static int find_devices(struct error *err)
{
    for (int slot = 0; slot < GUEST_VOLUME_SLOTS; slot++) {
        if (devices[slot])
            continue;
        auto_free char *link =
            text_format("/sys/block/vd%c/device", 'a' + DRIVE_FIRST_VOLUME + slot);
        auto_free char *target = file_link_target(AT_FDCWD, link);
        if (!target || !strrchr(target, '/'))
            return error_set(err, errno, "find the drive for volume %d", slot);
        devices[slot] = text_copy(strrchr(target, '/') + 1);
    }
    return 0;
}

static int probe_again(int slot, char **ret_path, struct error *err)
{
    if (find_devices(err) < 0 || file_poke(AT_FDCWD, DRIVER "unbind", devices[slot], err) < 0 ||
        file_poke(AT_FDCWD, DRIVER "bind", devices[slot], err) < 0)
        return error_pass(err);

    auto_free char *folder = text_format(DRIVER "%s/block", devices[slot]);
    auto_dir DIR *listing = folder_list(AT_FDCWD, folder);
    const char *name = folder_next(listing);
    if (!name)
        return error_say(err, ENODEV, "the drive for volume %d did not come back", slot);
    *ret_path = text_format("/dev/%s", name);
    return 0;
}

/* Waits for the drive's new size, which the kernel learns from the VMM on a thread of its own. */
static int await_size(int slot, char **ret_path, struct error *err)
{
    auto_free char *size = text_format("/sys/block/vd%c/size", 'a' + DRIVE_FIRST_VOLUME + slot);

    for (int64_t deadline = deadline_after(RESIZE_TIMEOUT_MS);; clock_sleep_ms(1)) {
        auto_buffer struct buffer sectors = {0};

        if (file_read(AT_FDCWD, size, KIB, &sectors, err) < 0)
            return error_pass(err);
        if (!text_equal(buffer_text(&sectors), "0\n"))
            break;
        if (!deadline_left(deadline))
            return error_say(err, ENODEV, "the drive for volume %d stays empty", slot);
    }
    *ret_path = text_format("/dev/vd%c", 'a' + DRIVE_FIRST_VOLUME + slot);
    return 0;
}

/* Makes the kernel see what is now in the slot. It was an empty drive when the boot snapshot was
 * taken. */
static int find_drive(int slot, char **ret_path, struct error *err)
{
    auto_buffer struct buffer command_line = {0};

    if (file_read(AT_FDCWD, "/proc/cmdline", 64 * KIB, &command_line, err) < 0)
        return error_pass(err);
    return strstr(buffer_text(&command_line), GUEST_DRIVES_ARE_RESIZED)
               ? await_size(slot, ret_path, err)
               : probe_again(slot, ret_path, err);
}

int volume_mount(int slot, const char *type, const char *target, struct error *err)
{
    auto_free char *device = NULL;
    bool is_ext4 = text_equal(type, "ext4");

    scoped_lock(&lock);
    if (mounted[slot])
        return 0;
    int result = file_make_folder(target, true);
    if (result < 0)
        return path_error(err, result, "mount a volume on", target);
    if (find_drive(slot, &device, err) < 0)
        return error_pass(err);
    if (mount(device, target, type, slot < GUEST_WRITABLE_SLOTS ? 0 : MS_RDONLY,
              is_ext4 ? "noinit_itable" : NULL) < 0)
        return error_set(err, errno, "the filesystem for %s does not mount", target);
    mounted[slot] = text_copy(target);
    return 0;
}

int volumes_sync(void)
{
    scoped_lock(&lock);

    for (int slot = 0; slot < GUEST_WRITABLE_SLOTS; slot++) {
        auto_fd int top = mounted[slot] ? open(mounted[slot], O_DIRECTORY | O_CLOEXEC) : -1;

        if (top >= 0 && syncfs(top) < 0)
            return -errno;
    }
    return 0;
}

int volumes_prepare(struct bytes request, struct error *err)
{
    for (struct bytes volume; fields_next(&request, PREPARE_VOLUME, &volume);) {
        auto_free char *target = fields_text(volume, VOLUME_MOUNT);
        int64_t slot = fields_integer(volume, VOLUME_SLOT, -1);

        if (!target || slot < 0 || slot >= GUEST_VOLUME_SLOTS)
            return error_say(err, EINVAL, "a volume needs a slot and a path");
        if (volume_mount((int)slot, "ext4", target, err) < 0)
            return error_pass(err);
    }
    return 0;
}
