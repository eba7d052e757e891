/* sandbox.stats: what the VM uses, and when it was last at work. */
#pragma once

#include "protocol/call.h"

/* The context is the keeper, and the lifecycle lock is held. */
int keeper_report_stats(void *context, struct call *call, struct error *err);
