/* An initramfs is two cpio archives, one after the other: the kernel's boot modules, then the
 * agent. So a new berth needs no new setup. */
#pragma once

#include "protocol/images/kernel.h"

/* Appends the first archive, made of the files in the folder path, or of none if that is NULL. */
int initramfs_pack_modules(int dir, const char *path, struct buffer *into, struct error *err);

/* Stores the initramfs that is made of the kernel's boot modules and this berth's agent. */
int initramfs_store(int node_dir, const struct guest_kernel *kernel, struct digest *ret,
                    struct error *err);
