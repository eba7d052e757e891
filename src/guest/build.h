/* The agent's part in building a template. */
#pragma once

#include "protocol/link/link.h"

extern const struct link_handler build_handlers[];
