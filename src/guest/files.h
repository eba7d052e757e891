#pragma once

#include "wire/link.h"

/* The operations of wire/file_ops.h. */
extern const struct link_handler file_handlers[];
