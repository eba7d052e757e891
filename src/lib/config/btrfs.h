/* A home can keep its node/ folder on a btrfs image of its own, which `berth setup --btrfs` makes.
 * berth mounts it when it starts, so the host's fstab is never touched. */
#pragma once

#include "lib/base/file.h"

#define BTRFS_IMAGE "node.btrfs"

/* Whether the home has the image, and it is not mounted. */
bool btrfs_awaits_mount(int home);
/* Mounts the image on node/, if the home has one that is not mounted. */
int btrfs_mount_home(int home, struct error *err);

/* Mounts an image on a folder. Both paths are relative to the home. */
int btrfs_mount(int home, const char *image, const char *folder, struct error *err);
