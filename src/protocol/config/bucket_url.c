#include "protocol/config/bucket_url.h"

#include "protocol/codec/schema.h"

SCHEMA(bucket_url, FIELDS(FIELD(scheme, REQUIRED), FIELD(authority, REQUIRED),
                          FIELD(name, REQUIRED), FIELD(prefix)));
