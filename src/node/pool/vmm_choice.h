/* The VMM build that new VMs get. It follows what `berth setup` installs, with no restart. */
#pragma once

#include "node/state.h"

/* Fails if no VMM can run. */
int vmm_choice_start(const struct node *node, struct error *err);
struct vmm_build vmm_choice_current(const struct node *node);
