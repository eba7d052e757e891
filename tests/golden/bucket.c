#include "golden.h"

const struct golden bucket_goldens[] = {
    {0},
};
