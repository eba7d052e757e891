#include "golden.h"

const struct golden cli_goldens[] = {
    {0},
};
