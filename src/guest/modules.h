/* Kernel modules. An image need not have modprobe: the agent stands in for it. */
#pragma once

#include "lib/base/error.h"

/* Loads the modules in the initramfs, and frees the memory that their files take. */
int modules_load_for_boot(struct error *err);
/* /lib/modules/RELEASE, for the caller to free. */
char *modules_folder(void);
/* Makes the kernel run this program when it wants a module. */
int modules_serve_requests(struct error *err);
/* Loads the module of this name or alias, after all that it needs. */
int modules_load(const char *name, struct error *err);
