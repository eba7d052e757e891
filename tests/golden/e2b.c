#include "golden.h"

const struct golden e2b_goldens[] = {
    {0},
};
