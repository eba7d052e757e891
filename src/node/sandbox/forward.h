/* The calls that calls.def marks TO_KEEPER. */
#pragma once

#include "protocol/call.h"

/* Hands the call to the keeper of its target, or answers from the folder of a sandbox that has no
 * keeper. The context is the struct node. */
int forward_call(void *context, struct call *call, struct error *err);
