/* The engine that new VMs get. It follows what `berth setup` installs, with no restart. */
#pragma once

#include "node/state.h"

/* Fails if no VMM can run. */
int engine_start(const struct node *node, struct error *err);

/* A copy, for the caller to release. */
json_t *engine_current(const struct node *node);
