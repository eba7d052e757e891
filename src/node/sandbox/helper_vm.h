/* A helper VM mounts other guests' disks for one call, since the host never parses them. It is a
 * spare VM of the default template, and has no network. */
#pragma once

#include <sys/queue.h>

#include "node/pool/spare_vm.h"

/* It starts as {0}. */
struct helper_vm {
    const char *project; /* whose share it takes; borrowed, and NULL unless it is open */
    struct spare_vm vm;
    struct machine_volume_list drives;
    int filled_slots; /* a bit for the slot of each drive */
    struct arena arena;
    LIST_ENTRY(helper_vm) link;
};

#define auto_helper_vm __attribute__((cleanup(helper_vm_close)))

/* Waits for a turn, and makes the folder. */
int helper_vm_open(const struct node *node, const char *project, struct helper_vm *ret,
                   struct error *err);
/* file is relative to the helper's folder. */
void helper_vm_attach(struct helper_vm *helper, int volume_slot, const char *file);
int helper_vm_start(struct helper_vm *helper, struct error *err);
void helper_vm_close(struct helper_vm *helper);
