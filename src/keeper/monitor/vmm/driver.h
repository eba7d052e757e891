/* What vmm.c asks of each VMM. It owns the folder, the console and the end of the process; a driver
 * fills in the jail's plan and speaks its VMM's protocol. Choosing an engine is apart, in engine.c,
 * so that a keeper does not link what that needs. */
#pragma once

#include "lib/vmm/engine_files.h"
#include "lib/vmm/jail.h"
#include "lib/vmm/vmm.h"

/* For the kernel's command line under any VMM. A reboot or a panic ends the VMM. */
#define GUEST_KERNEL_ARGUMENTS "console=ttyS0 quiet panic=-1"

struct vmm {
    const struct vmm_driver *driver;
    void *state; /* the driver's */
    int dir;
    int memory_mib;
    struct jail jail;
    struct console *console;
};

/* As the calls of vmm.h. release follows the first three even if they fail. */
struct vmm_driver {
    const char *name;
    const char *memory_file; /* where its jail has a snapshot's memory */
    bool pause_cuts_link;
    int (*boot)(struct vmm *vmm, const struct vmm_spec *spec, struct error *err);
    int (*restore)(struct vmm *vmm, const struct vmm_spec *spec, const char *snapshot,
                   struct error *err);
    int (*adopt)(struct vmm *vmm, bool *ret_paused, struct error *err);
    int (*open_link)(struct vmm *vmm, int timeout_ms, struct error *err);
    int (*pause)(struct vmm *vmm, struct error *err);
    int (*resume)(struct vmm *vmm, struct error *err);
    bool (*has_stalled)(struct vmm *vmm); /* NULL if it cannot */
    int (*save_ahead)(struct vmm *vmm, int folder, struct error *err);
    int (*save)(struct vmm *vmm, int folder, int ahead, struct error *err);
    int (*limit)(struct vmm *vmm, const struct vmm_rates *rates, struct error *err);
    void (*release)(struct vmm *vmm);
};

extern const struct vmm_driver firecracker_driver;
extern const struct vmm_driver qemu_driver;

/* Starts the VMM. The plan comes with argv, mounts, devices, descriptors and filter; this adds the
 * rest. overhead_mib is what the VMM may use beyond the guest's memory. */
int driver_launch(struct vmm *vmm, const struct vmm_spec *spec, struct jail_plan plan,
                  int overhead_mib, struct error *err);

/* For a VMM that maps its memory_file privately. The first gives the descriptor that vmm_save_ahead
 * does. The second leaves an exact "memory" in the folder, while nothing writes to the guest's. */
int driver_copy_memory(struct vmm *vmm, int folder, struct error *err);
int driver_finish_memory(struct vmm *vmm, int folder, int ahead, struct error *err);

static inline bool engine_uses_kvm(const json_t *engine)
{
    return text_equal(json_get_text(engine, "accel", ""), "kvm");
}
