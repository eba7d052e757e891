/* What `berth version --json` prints. */
#pragma once

#include "protocol/codec/codec.h"

struct version_view {
    const char *version;
};

MESSAGE(version_view);
