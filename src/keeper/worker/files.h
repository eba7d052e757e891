/* Serves the file calls from the guest. */
#pragma once

#include "protocol/call.h"

/* The context is a struct link. */
extern const struct call_handler file_calls[];
