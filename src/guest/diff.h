/* The operations of protocol/link/diff_ops.h. */
#pragma once

#include "protocol/link/link.h"

extern const struct link_handler helper_handlers[];
