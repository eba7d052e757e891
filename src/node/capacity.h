/* How many VMs are live, and how much memory they were promised. */
#pragma once

#include "node/sandbox.h"

/* Counts the sandbox in before its VM starts, or refuses with the reason "no_capacity". */
int capacity_admit(struct sandbox *sandbox, const json_t *machine, struct error *err);
/* Counts in a VM that is live already. */
void capacity_count(struct sandbox *sandbox, const json_t *machine);
void capacity_release(struct sandbox *sandbox);

int capacity_live_count(void);
