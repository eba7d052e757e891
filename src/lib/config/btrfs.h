/* A home can keep its node/ folder on a btrfs image of its own, which `berth setup --btrfs` makes.
 * berth mounts it when it starts, so the host's fstab is never touched. */
#pragma once

#include "lib/base/file.h"

#define BTRFS_IMAGE "node.btrfs"

/* Whether the home has the image, and it is not mounted. */
bool btrfs_awaits_mount(int home);
/* Does nothing unless that is so. */
int btrfs_mount_home(int home, struct error *err);

/* Both names are in the home. */
int btrfs_mount(int home, const char *image, const char *folder, struct error *err);
