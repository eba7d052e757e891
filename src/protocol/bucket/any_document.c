#include "protocol/bucket/any_document.h"

#include "protocol/codec/schema.h"

SCHEMA(any_document, FIELDS(FIELD(format, REQUIRED, .least = 1, .most = INT64_MAX)));
