/* kernel.json, which says what guest kernel new VMs boot. */
#pragma once

#include "protocol/codec/codec.h"

#define GUEST_KERNEL_FORMAT 1

struct guest_kernel {
    const char *release; /* what uname -r says */

    /* Assets. */
    struct digest kernel;       /* an ELF file */
    struct digest boot_modules; /* the first archive of the initramfs */
    struct digest modules;      /* an image of /lib/modules/RELEASE */

    int format; /* the catalog sets it */
};

MESSAGE(guest_kernel);

/* Appends the assets that must stay while the document does. */
void guest_kernel_assets(const struct guest_kernel *kernel, struct arena *arena,
                         struct digest_list *into);
