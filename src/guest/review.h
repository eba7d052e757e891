/* The operations of wire/review_ops.h. */
#pragma once

#include "wire/link.h"

extern const struct link_handler review_handlers[];
