#include "protocol/api/page.h"

#include "protocol/api/fields_json.h"

PAGE_SCHEMA(opaque);
SCHEMA(ok_view, FIELDS(FIELD(ok)));
