/* A slot is a VM that belongs to no sandbox yet, in a folder of its own under pool/. Its keeper
 * ends with the node, and the next node clears the folder, so no slot is ever used twice. */
#pragma once

#include "node/sandbox/keeper_client.h"

struct slot {
    struct uuid name;
    int dir;
    int keeper;
};

#define SLOT_EMPTY ((struct slot){.dir = -1, .keeper = -1})

int slot_make(const struct node *node, struct slot *ret, struct error *err);

/* Restores the snapshot at this path in the node's folder. arguments go to vm.start. The disk and
 * the record, if any, are made durable meanwhile. */
int slot_restore(const struct node *node, struct slot *slot, const char *snapshot,
                 json_t *arguments, const json_t *record, struct error *err);

/* The same for a warm VM. arguments go to vm.claim. */
int slot_claim(struct slot *slot, json_t *arguments, const json_t *record, struct error *err);

/* Ends the VM and removes the folder. Takes an empty slot. */
void slot_discard(const struct node *node, struct slot *slot);

/* Ends whatever runs in a folder that nothing needs, and removes it. */
int folder_discard(int parent, const char *name, struct error *err);
