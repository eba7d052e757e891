#include "protocol/bucket/bundle_head.h"

#include "protocol/codec/schema.h"

/* The largest object that S3 takes. */
#define DATA_LIMIT (5 * KIB * GIB)

SCHEMA(bundle_pins, FIELDS(FIELD(pins)), .format = BUNDLE_FORMAT);

SCHEMA(bundle_head,
       FIELDS(FIELD(bytes, REQUIRED, .least = 1, .most = DATA_LIMIT),
              FIELD(unpacked_bytes, REQUIRED, .least = 1, .most = INT64_MAX),
              FIELD(sha256, REQUIRED), FIELD(pins, OPTIONAL, .most = BUNDLE_PIN_LIMIT),
              FIELD(host_class, OPTIONAL)),
       .format = BUNDLE_FORMAT);
