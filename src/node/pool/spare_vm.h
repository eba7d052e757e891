/* A spare VM belongs to no sandbox yet, and has a work folder of its own. Its keeper ends with the
 * node, and the next node clears the folder, so no spare VM is ever handed out twice. */
#pragma once

#include "node/folders.h"
#include "node/sandbox/keeper_client.h"
#include "protocol/node/documents.h"

struct spare_vm {
    struct work_folder folder;
    int keeper; /* or -1 */
};

#define NO_SPARE_VM ((struct spare_vm){.keeper = -1})

/* Makes only the folder. */
int spare_vm_make(const struct node *node, struct spare_vm *ret, struct error *err);

/* Starts the VM from the snapshot at this path in the node's folder. Meanwhile its disk is made
 * durable, and so is the record unless that is NULL. */
int spare_vm_restore(struct spare_vm *vm, const char *snapshot, const struct vm_start *request,
                     const struct sandbox_document *record, struct error *err);

/* The same for a warm VM, which runs already. */
int spare_vm_claim(struct spare_vm *vm, const struct vm_start *request,
                   const struct sandbox_document *record, struct error *err);

/* Ends the VM and removes the folder. It accepts NO_SPARE_VM. */
void spare_vm_discard(struct spare_vm *vm);

/* Ends whatever runs in a folder that nothing needs, and removes it. */
int folder_discard(int parent, const char *name, struct error *err);
