/* The two documents of a bundle in the bucket. node/bucket/bundle.h describes bundles. */
#pragma once

#include "protocol/codec/codec.h"

#define BUNDLE_FORMAT 1
#define BUNDLE_PIN_LIMIT 64

/* The names of the bundles that this one needs. Its object is named after its digest. */
struct bundle_pins {
    struct text_list pins;
};

struct bundle_head {
    int64_t bytes; /* of the compressed data before its encryption, as is sha256 */
    int64_t unpacked_bytes;
    struct digest sha256;
    struct text_list pins;  /* items is NULL if the bundle has no list of pins */
    const char *host_class; /* what a snapshot's memory needs, or NULL */
};

MESSAGE(bundle_pins);
MESSAGE(bundle_head);
