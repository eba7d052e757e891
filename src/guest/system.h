/* The operations of protocol/link/system_ops.h, and the guest's end. */
#pragma once

#include "protocol/link/link.h"

/* Also makes the VM end on the signals that `reboot`, `halt` and `poweroff` send to init. */
int system_init(struct error *err);
/* Ends the VM by restarting it. Every VMM exits when its guest restarts, but not every one can
 * power off. */
_Noreturn void system_end_vm(void);

extern const struct link_handler system_handlers[];
