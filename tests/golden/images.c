#include "golden.h"

const struct golden images_goldens[] = {
    {0},
};
