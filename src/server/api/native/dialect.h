/* SPACE's native API with berth's additions. openapi/ describes it; docs/api.md is the guide. */
#pragma once

#include "server/api/router.h"

extern const struct dialect native_dialect;
