#include "protocol/api/audit.h"

#include "protocol/api/fields_json.h"

SCHEMA(audit_line,
       FIELDS(TIME(time), FIELD(request_id), FIELD(project, OMIT_EMPTY), FIELD(token, OMIT_EMPTY),
              FIELD(method), FIELD(path), FIELD(sandbox, OMIT_EMPTY), FIELD(port, OPTIONAL),
              FIELD(status), FIELD(cut, OPTIONAL)),
       .format = 1);
