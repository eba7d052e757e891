#include "lib/config/btrfs.h"

#include <stdio.h>
#include <sys/file.h>

#include "lib/base/program.h"

/* What node/ held before it was copied into the image. */
#define SUPERSEDED "node.old"

bool btrfs_awaits_mount(int home)
{
    struct stat image;
    struct stat node;

    return fstatat(home, BTRFS_IMAGE, &image, 0) == 0 &&
           (fstatat(home, "node", &node, 0) < 0 || node.st_dev == image.st_dev);
}

int btrfs_mount(int home, const char *image, const char *folder, struct error *err)
{
    auto_fd int target = folder_make(home, folder, 0700, err);

    if (target < 0)
        return error_pass(err);
    /* Discards would hand the image's room back to a disk that may then fill. */
    return program_run(home,
                       (const char *[]){"mount", "--no-canonicalize", "-t", "btrfs", "-o",
                                        "loop,noatime,nodiscard", image, folder, NULL},
                       NULL, err);
}

int btrfs_mount_home(int home, struct error *err)
{
    auto_fd int lock = openat(home, BTRFS_IMAGE, O_RDONLY | O_CLOEXEC);

    if (lock < 0)
        return errno == ENOENT ? 0 : error_set(err, errno, "open " BTRFS_IMAGE);
    if (flock(lock, LOCK_EX) < 0)
        return error_set(err, errno, "lock " BTRFS_IMAGE);
    if (btrfs_awaits_mount(home)) {
        if (geteuid() != 0)
            return error_say(err, EPERM,
                             "only root can mount the home's btrfs volume; in the home, run `sudo "
                             "mount -o loop,noatime,nodiscard " BTRFS_IMAGE " node`");
        if (unlinkat(home, "node", AT_REMOVEDIR) < 0 && errno == ENOTEMPTY &&
            renameat(home, "node", home, SUPERSEDED) < 0)
            return error_set(err, errno, "move node aside");
        if (btrfs_mount(home, BTRFS_IMAGE, "node", err) < 0)
            return error_wrap(err, "mount the home's btrfs volume");
    }
    return tree_remove(home, SUPERSEDED, err);
}
