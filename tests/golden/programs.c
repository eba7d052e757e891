#include "golden.h"
#include "protocol/config/bucket_url.h"

const struct golden programs_goldens[] = {
    GOLDEN("programs/bucket_url", bucket_url, SAME_BYTES),
    {0},
};
