/* Guest kernels are kept as ELF: both VMMs load that, and the guest skips decompression. */
#pragma once

#include "lib/base/bytes.h"
#include "lib/base/error.h"

#define KERNEL_LIMIT (1 * GIB)

/* Appends the ELF that file is, or that it holds if it is a bzImage. */
int kernel_unpack(struct bytes file, struct buffer *into, struct error *err);

/* What uname -r will say, or "unknown". The caller frees it. */
char *kernel_release(struct bytes elf);
