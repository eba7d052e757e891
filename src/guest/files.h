#pragma once

#include "protocol/link/link.h"

/* The operations of protocol/link/file_ops.h. */
extern const struct link_handler file_handlers[];
