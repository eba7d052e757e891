/* What a keeper is told about its sandbox's network. */
#pragma once

#include "node/state.h"
#include "protocol/keeper/calls.h"
#include "protocol/node/documents.h"

/* The record's rules and its unsealed secrets, with the operator's settings. A secret that cannot
 * be unsealed is logged and left out. The result borrows from the record. */
struct vm_policy egress_policy(const struct node *node, const struct sandbox_document *record,
                               struct arena *arena);
