#pragma once

#include "protocol/call.h"

/* process.write. The context is a struct processes. */
int process_serve_write(void *context, struct call *call, struct error *err);
