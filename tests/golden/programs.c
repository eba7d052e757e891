#include "golden.h"
#include "protocol/config/announcement.h"
#include "protocol/config/bucket_url.h"

const struct golden programs_goldens[] = {
    GOLDEN("programs/announcement", announcement, SAME_BYTES),
    GOLDEN("programs/bucket_url", bucket_url, SAME_BYTES),
    {0},
};
