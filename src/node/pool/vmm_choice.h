/* The engine that new VMs get. It follows what `berth setup` installs, with no restart. */
#pragma once

#include "node/state.h"

/* Fails if no VMM can run. */
int vmm_choice_start(const struct node *node, struct error *err);

/* A copy, for the caller to release. */
json_t *vmm_choice_current(const struct node *node);
