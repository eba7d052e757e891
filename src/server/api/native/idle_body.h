/* SPACE's two ways to say what becomes of an idle sandbox, as the policies of
 * server/control/resources/idle.h. The caller releases the results, which are of no use if the
 * input has a fault. No I/O. */
#pragma once

#include "protocol/api/input_json.h"

/* From auto_lifecycle, or idle_timeout and idle_action. NULL if none is there. */
json_t *native_read_idle(struct input *body);
json_t *native_read_lifecycle(struct input *body, json_t *lifecycle);
