/* The saved state of a suspended sandbox: writing it, and using it up. It is of use only with the
 * drives as they were when it was written. The lifecycle lock is held. */
#pragma once

#include "keeper/monitor/keeper.h"

/* With the guest paused: fills a snapshot's draft with all but the disk. */
int saved_write_draft(struct keeper *keeper, int draft, int ahead, struct error *err);

/* With the guest paused: makes SANDBOX_SAVED. marks has a string for each further file in it. */
int saved_write(struct keeper *keeper, json_t *marks, struct error *err);

struct wake {
    bool has_spent;
    struct timespec modified[1 + GUEST_WRITABLE_SLOTS]; /* of the writable drives */
};

/* Before the guest runs again, since it will then write to its drives. */
int saved_spend(struct keeper *keeper, const struct vmm_spec *spec, struct wake *ret,
                struct error *err);

/* After a wake has failed: leaves the sandbox suspended, if that can be done. The keeper ends
 * next. */
void saved_recover(struct keeper *keeper, const struct vmm_spec *spec, const struct wake *wake);
