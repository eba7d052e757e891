/* What a keeper is told about its sandbox's network. */
#pragma once

#include "node/state.h"

/* Adds {policy, operator} for the sandbox that the record describes. A secret that does not open is
 * logged and left out. */
void egress_add_policy(const struct node *node, const json_t *record, json_t *arguments);
