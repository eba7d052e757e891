/* Builds the root that commands see, starting from the initramfs. */
#pragma once

#include "lib/base/error.h"

/* Mounts /dev, /proc and /sys in the initramfs, and makes the console this program's stderr. */
int mounts_prepare_initramfs(struct error *err);
/* Needs the boot modules. Fails only if the sandbox would be of no use. */
int mounts_enter_root(struct error *err);
/* The folders that the root is made of. Only a template with two images has a middle. */
struct root_layers {
    int upper, middle, bottom;
};

struct root_layers mounts_layers(void);
/* The top folder of the sandbox's own disk; borrowed. */
int mounts_disk(void);
/* Mounts a file in memory over /etc/NAME and returns a descriptor for it. Such a file can be
 * written when the disk is full, costs a new sandbox no disk write, and does not show in its
 * diff. */
int mounts_cover_setting(const char *name, struct error *err);
