#include "golden.h"

#include "protocol/images/kernel.h"
#include "protocol/images/template.h"

const struct golden images_goldens[] = {
    GOLDEN("images/kernel", guest_kernel, SAME_BYTES),
    /* Each writer had an order of its own, and what is hashed has sorted keys. */
    GOLDEN("images/template", template, SAME_MEMBERS),
    {0},
};
