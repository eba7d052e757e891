/* The operations of protocol/link/system_ops.h, and the guest's end. */
#pragma once

#include "protocol/link/link.h"

/* Also makes the signals by which `reboot`, `halt` and `poweroff` ask init end the VM. */
int system_init(struct error *err);
/* Every VMM exits when its guest restarts; not every one can power off. */
_Noreturn void system_end_vm(void);

extern const struct link_handler system_handlers[];
