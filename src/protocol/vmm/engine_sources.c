#include "protocol/vmm/engine_sources.h"

#include "protocol/codec/schema.h"

SCHEMA(engine_source, FIELDS(FIELD(path, REQUIRED), FIELD(stamp, REQUIRED)));

SCHEMA(engine_sources, FIELDS(FIELD(recipe), FIELD(version), LIST(sources, engine_source)),
       .format = 1);
