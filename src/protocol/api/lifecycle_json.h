/* The reader of auto_lifecycle, in which a client lists what becomes of an idle sandbox. */
#pragma once

#include "protocol/api/input_json.h"
#include "protocol/store/idle_policy.h"

/* Faults are named as if the lifecycle were the body's member auto_lifecycle. After one, the result
 * is of no use. */
struct idle_policy lifecycle_read(struct input *body, const json_t *lifecycle);
