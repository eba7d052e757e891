/* A sandbox's size, with the names that the native API gives its parts. */
#pragma once

#include "protocol/images/size.h"

/* A part that is 0 is left out, and gets its default. */
struct resources_body {
    struct sandbox_size size;
};

/* A part that is 0 is null. */
struct resources_view {
    struct sandbox_size size;
};

MESSAGE(resources_body);
MESSAGE(resources_view);
