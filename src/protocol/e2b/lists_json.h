#pragma once

#include "protocol/codec/schema.h"

/* E2B's API answers with bare arrays. This is the schema of a struct with LIST_MEMBERS. */
#define BARE_LIST_SCHEMA(name, item)                                                               \
    WRAPPER_SCHEMA(name, FIELDS(FIELD_OF(items, SHAPE_LIST, item##_schema, NULL, 0)))
