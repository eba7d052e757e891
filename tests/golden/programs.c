#include "golden.h"

const struct golden programs_goldens[] = {
    {0},
};
