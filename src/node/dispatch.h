/* Checks what every request has in common, and gives the call to its handler.
 *
 * The API process reads what clients and guests send, so the node, which is root, does not trust
 * it. Each handler decodes its request, and the decoder checks every type, range and name. */
#pragma once

#include "node/state.h"

/* NULL unless the node serves the call itself. */
const struct call_handler *dispatch_find(const struct call *call);
void dispatch_call(struct node *node, struct call *call);
