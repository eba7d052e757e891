/* A slot is a VM that belongs to no sandbox yet, in a folder of its own under pool/. Its keeper
 * ends with the node, and the next node clears the folder, so no slot is ever used twice. */
#pragma once

#include "node/sandbox/keeper_client.h"

struct spare_vm {
    struct uuid name;
    int dir;
    int keeper;
};

#define NO_SPARE_VM ((struct spare_vm){.dir = -1, .keeper = -1})

int spare_vm_make(const struct node *node, struct spare_vm *ret, struct error *err);

/* Restores the snapshot at this path in the node's folder. arguments go to vm.start. The disk and
 * the record, if any, are made durable meanwhile. */
int spare_vm_restore(const struct node *node, struct spare_vm *spare_vm, const char *snapshot,
                     json_t *arguments, const json_t *record, struct error *err);

/* The same for a warm VM. arguments go to vm.claim. */
int spare_vm_claim(struct spare_vm *spare_vm, json_t *arguments, const json_t *record,
                   struct error *err);

/* Ends the VM and removes the folder. Takes an empty slot. */
void spare_vm_discard(const struct node *node, struct spare_vm *spare_vm);

/* Ends whatever runs in a folder that nothing needs, and removes it. */
int folder_discard(int parent, const char *name, struct error *err);
