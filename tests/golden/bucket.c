#include "golden.h"
#include "protocol/bucket/any_document.h"
#include "protocol/bucket/bundle_head.h"

const struct golden bucket_goldens[] = {
    GOLDEN("bucket/bundle_head", bundle_head, SAME_BYTES),
    GOLDEN("bucket/bundle_pins", bundle_pins, SAME_BYTES),
    GOLDEN("bucket/bundle_head", any_document, DECODES),
    {0},
};
