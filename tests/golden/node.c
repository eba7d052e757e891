#include "golden.h"

const struct golden node_goldens[] = {
    {0},
};
