#include "golden.h"

const struct golden api_goldens[] = {
    {0},
};
