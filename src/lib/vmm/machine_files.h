/* Where a machine's files are, as seen from its VM's folder. That lies two levels below the node's,
 * and may be renamed to the same depth while the VM runs. */
#pragma once

#include "protocol/link/guest_machine.h"
#include "protocol/node/machine.h"

/* For the kernel's command line under any VMM. A reboot or a panic ends the VMM. */
#define GUEST_KERNEL_ARGUMENTS "console=ttyS0 quiet panic=-1"

struct machine_files {
    const char *kernel, *initramfs, *modules, *image;
    const char *under;                       /* or NULL */
    const char *volumes[GUEST_VOLUME_SLOTS]; /* NULL for an empty slot */
};

struct machine_files machine_files_of(const struct machine *machine, struct arena *arena);
