#include "protocol/cli/version.h"

#include "protocol/codec/schema.h"

SCHEMA(version_view, FIELDS(FIELD(version)));
