#pragma once

#include "protocol/codec/untyped_call.h"

/* process.write. The context is a struct processes. */
int process_serve_write(void *context, struct call *call, struct error *err);
