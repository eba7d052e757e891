/* The calls that change a started VM's state, and sandbox.stats. */
#pragma once

#include "protocol/call.h"

/* The context is the keeper, and the lifecycle lock is held. */
extern const struct call_handler lifecycle_calls[];
