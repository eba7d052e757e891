#include "golden.h"

const struct golden keeper_goldens[] = {
    {0},
};
