#include "protocol/policy/authority.h"

#include "protocol/codec/schema.h"

SCHEMA(authority, FIELDS(FIELD(key), FIELD(certificate), FIELD(hash)), .format = AUTHORITY_FORMAT);
