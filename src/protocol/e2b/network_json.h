#pragma once

#include "protocol/api/input_json.h"
#include "protocol/e2b/network.h"

/* outer has allow_internet_access, and network has the rest. They may be the same object. */
struct e2b_egress input_e2b_egress(struct input *outer, struct input *network);
