#include "guest/volumes.h"

#include <sys/mount.h>

#include "base/thread.h"
#include "guest/file_request.h"
#include "wire/machine.h"
#include "wire/system_ops.h"

#define DRIVER "/sys/bus/virtio/drivers/virtio_blk/"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* "virtio3" and so on. Unlike "vdd", these names outlast a new probe. */
static char *devices[GUEST_VOLUME_SLOTS];
static bool mounted[GUEST_VOLUME_SLOTS];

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

/* The kernel still has the size and the pages of what was in the slot at boot. */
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
    if (probe_again(slot, &device, err) < 0)
        return error_pass(err);
    if (mount(device, target, type, slot < GUEST_WRITABLE_SLOTS ? 0 : MS_RDONLY,
              is_ext4 ? "noinit_itable" : NULL) < 0)
        return error_set(err, errno, "the filesystem for %s does not mount", target);
    mounted[slot] = true;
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
