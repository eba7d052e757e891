#include "golden.h"

const struct golden store_goldens[] = {
    {0},
};
