/* A base is the snapshot of a machine that has just booted. Each is made on first use, and the
 * least recently used go when there are too many. */
#pragma once

#include "lib/image/catalog.h"
#include "node/pool/spare_vm.h"

struct base {
    char path[sizeof(BASES_FOLDER "/") + DIGEST_SIZE]; /* in the node's folder */
    const char *project;                               /* borrowed */
};

/* Where the base for this project and machine is, or would be. */
struct base base_for(const char *project, const json_t *machine);

/* Boots the machine if the base is missing or damaged. */
int base_ensure(const struct node *node, const struct base *base, json_t *machine,
                struct error *err);

/* As slot_restore, from the base of the machine in arguments. A base that is missing, or that no
 * longer loads, as after an upgrade of the host's kernel, is made first. */
int base_restore(const struct node *node, const char *project, struct slot *slot, json_t *arguments,
                 const json_t *record, struct error *err);
