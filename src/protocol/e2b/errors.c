#include "protocol/e2b/errors.h"

#include "protocol/codec/schema.h"

SCHEMA(e2b_error, FIELDS(FIELD(code), FIELD(message)));
SCHEMA(connect_error, FIELDS(FIELD(code), FIELD(message)));
SCHEMA(connect_trailer, FIELDS(POINTER(error, connect_error, OPTIONAL)));
