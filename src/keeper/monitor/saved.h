/* The saved state of a suspended sandbox: writing it, and using it up. It is of use only with the
 * drives as they were when it was written. The lifecycle lock is held. */
#pragma once

#include "keeper/monitor/keeper.h"

/* With the guest paused: fills a snapshot's draft with all but the disk. */
int saved_write_draft(struct keeper *keeper, int draft, int ahead, struct error *err);

/* The content of the further files in a saved state. NULL leaves one out. */
struct saved_marks {
    const char *evicted, *rolled_back;
};

/* With the guest paused: makes SANDBOX_SAVED. */
int saved_write(struct keeper *keeper, struct saved_marks marks, struct error *err);

struct wake {
    bool has_spent;
    struct timespec modified[1 + GUEST_WRITABLE_SLOTS]; /* of the writable drives */
};

/* Before the guest runs again, since it will then write to its drives. */
int saved_spend(struct keeper *keeper, const struct machine_files *files, struct wake *ret,
                struct error *err);

/* After a wake has failed: leaves the sandbox suspended, if that can be done. The keeper ends
 * next. */
void saved_recover(struct keeper *keeper, const struct machine_files *files,
                   const struct wake *wake);
