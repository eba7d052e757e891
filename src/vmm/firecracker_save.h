#pragma once

#include "vmm/driver.h"

/* Says which memory file the guest starts from: a snapshot's, or NULL at a boot. */
int firecracker_set_baseline(struct vmm *vmm, const char *memory, struct error *err);

/* As vmm_save. api is the connection to Firecracker. */
int firecracker_save(struct vmm *vmm, int api, int folder, struct error *err);
