#include "protocol/vmm/protection.h"

#include "protocol/codec/schema.h"

SCHEMA(protection, FIELDS(FIELD(name, REQUIRED), FIELD(in_force), FIELD(detail), FIELD(mend)));
