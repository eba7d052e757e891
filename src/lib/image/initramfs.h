/* An initramfs is two cpio archives, one after the other: the kernel's boot modules, then the
 * agent. So a new berth needs no new setup. */
#pragma once

#include "lib/base/file.h"

/* Appends the first archive, made of the files in the folder path, or of none if that is NULL. */
int initramfs_pack_modules(int dir, const char *path, struct buffer *into, struct error *err);
