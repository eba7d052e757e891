/* SPACE's native API with berth's additions. openapi/ describes it; docs/api.md is the guide. */
#pragma once

#include "server/api/router.h"

/* The flags of a route. */
enum needs {
    KEY = 1 << 0,
    BODY = 1 << 1,
    OPTIONAL_BODY = 1 << 2,
    LOOSE_BODY = 1 << 3,
    WRITE_BODY = 1 << 4,
    BATCH_BODY = 1 << 5,
};

extern const struct dialect native_dialect;
