#include "golden.h"

const struct golden guest_calls_goldens[] = {
    {0},
};
