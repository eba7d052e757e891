#include "protocol/store/table_rows.h"

#include "protocol/codec/schema.h"

WRAPPER_SCHEMA(table_rows, FIELDS(FIELD_OF(items, SHAPE_LIST, text_map_schema, NULL, 0)));
