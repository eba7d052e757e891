/* The two values that the CLI sends as a sandbox's auto_lifecycle. */
#pragma once

#include "protocol/codec/codec.h"

#define LIFECYCLE_NEVER_IDLE ((struct opaque){"{}"})

/* Deletes the sandbox after an hour with no access. Its forks do not inherit this. */
#define LIFECYCLE_DELETE_IF_ABANDONED                                                              \
    ((struct opaque){"{\"inheritable\":false,\"stages\":[{\"condition_set\":\"access_idle\","      \
                     "\"at\":\"1h\",\"action\":\"delete\"}]}"})
