#pragma once

#include "protocol/channel.h"

/* process.write. The context is a struct processes. */
int process_serve_write(void *context, struct call *call, struct error *err);
