/* A helper is a VM that mounts other guests' disks for one call, since the host never parses them.
 * It is a slot with no network, made from the default template. */
#pragma once

#include <sys/queue.h>

#include "node/pool/spare_vm.h"

struct helper {
    const struct node *node;
    struct slot slot;
    json_t *drives;
    int filled_slots;    /* a bit for each of those */
    const char *project; /* whose share it takes; borrowed */
    LIST_ENTRY(helper) link;
};

#define auto_helper __attribute__((cleanup(helper_close)))

/* Waits its turn, and makes the folder. ret starts as {0}. */
int helper_open(const struct node *node, const char *project, struct helper *ret,
                struct error *err);
/* file is relative to the helper's folder. */
void helper_attach(struct helper *helper, int volume_slot, const char *file);
int helper_start(struct helper *helper, struct error *err);
void helper_close(struct helper *helper);
