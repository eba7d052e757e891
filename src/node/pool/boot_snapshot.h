/* A base is the snapshot of a machine that has just booted. Each is made on first use, and the
 * least recently used go when there are too many. */
#pragma once

#include "lib/image/catalog.h"
#include "node/pool/spare_vm.h"

struct boot_snapshot {
    char path[sizeof(BOOT_SNAPSHOTS_FOLDER "/") + DIGEST_SIZE]; /* in the node's folder */
    const char *project;                                        /* borrowed */
};

/* Where the base for this project and machine is, or would be. */
struct boot_snapshot boot_snapshot_for(const char *project, const json_t *machine);

/* Boots the machine if the base is missing or damaged. */
int boot_snapshot_ensure(const struct node *node, const struct boot_snapshot *boot_snapshot,
                         json_t *machine, struct error *err);

/* As spare_vm_restore, from the base of the machine in arguments. A base that is missing, or that
 * no longer loads, as after an upgrade of the host's kernel, is made first. */
int boot_snapshot_restore(const struct node *node, const char *project, struct spare_vm *spare_vm,
                          json_t *arguments, const json_t *record, struct error *err);
