/* SPACE's native API with berth's additions. openapi/ describes it; docs/api.md is the guide. */
#pragma once

#include "api/router.h"

extern const struct dialect space_dialect;
