/* Waiting for an operation to end. */
#pragma once

#include "server/control/core/caller.h"

/* Waits up to wait_ms for the operation to end. Running out of time is no error. */
int control_get_operation(struct control *control, const struct caller *caller, const char *id,
                          int wait_ms, struct operation_record *ret, struct error *err);
