/* A boot snapshot is the snapshot of a machine that has just booted. Each is made on first use, and
 * the least recently used are removed when there are too many. */
#pragma once

#include "node/pool/spare_vm.h"

struct boot_snapshot {
    char path[sizeof(BOOT_SNAPSHOTS_FOLDER "/") + DIGEST_SIZE]; /* in the node's folder */
    const char *project;                                        /* borrowed */
};

/* Says where the boot snapshot of this project and machine is or would be, and pins it. The
 * machine's volumes play no part, since they are attached at a restore. */
struct boot_snapshot boot_snapshot_for(const char *project, const struct machine *machine);

/* Boots the machine if its boot snapshot is missing or damaged. */
int boot_snapshot_ensure(const struct node *node, const char *project,
                         const struct machine *machine, struct error *err);

/* As spare_vm_restore, from the boot snapshot of the request's machine. One that is missing is made
 * first, and so is one that no longer loads, as after an upgrade of the host's kernel. */
int boot_snapshot_restore(const char *project, struct spare_vm *vm, const struct vm_start *request,
                          const struct sandbox_document *record, struct error *err);
