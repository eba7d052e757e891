#pragma once

#include "keeper/monitor/vmm/driver.h"

/* Before a boot. */
int firecracker_save_prepare_boot(struct vmm *vmm, struct error *err);

/* As the calls of vmm.h. */
int firecracker_save_ahead(struct vmm *vmm, int folder, struct error *err);
int firecracker_save(struct vmm *vmm, int folder, int ahead, struct error *err);
