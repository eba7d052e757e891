/* From the initramfs to the root that commands see. */
#pragma once

#include "lib/base/error.h"

/* /dev, /proc and /sys in the initramfs, and the console as this program's stderr. */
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
/* Lays a file in memory over /etc/NAME and returns a descriptor for it. Such a file can be written
 * when the disk is full, costs a new sandbox no disk write, and is no part of its changes. */
int mounts_cover_setting(const char *name, struct error *err);
