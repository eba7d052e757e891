/* Keeps the host's memory from running out, by ending the pool and suspending sandboxes. */
#pragma once

#include "node/state.h"

int pressure_start(const struct node *node, struct error *err);
