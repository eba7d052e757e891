/* A helper is a VM that mounts other guests' disks for one call, since the host never parses them.
 * It is a slot with no network, made from the default template. */
#pragma once

#include <sys/queue.h>

#include "node/pool/spare_vm.h"

struct helper_vm {
    const struct node *node;
    struct spare_vm spare_vm;
    json_t *drives;
    int filled_slots;    /* a bit for each of those */
    const char *project; /* whose share it takes; borrowed */
    LIST_ENTRY(helper_vm) link;
};

#define auto_helper_vm __attribute__((cleanup(helper_vm_close)))

/* Waits its turn, and makes the folder. ret starts as {0}. */
int helper_vm_open(const struct node *node, const char *project, struct helper_vm *ret,
                   struct error *err);
/* file is relative to the helper's folder. */
void helper_vm_attach(struct helper_vm *helper, int volume_slot, const char *file);
int helper_vm_start(struct helper_vm *helper, struct error *err);
void helper_vm_close(struct helper_vm *helper);
