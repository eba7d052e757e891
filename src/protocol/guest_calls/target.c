#include "protocol/guest_calls/target.h"

#include "protocol/codec/schema.h"

SCHEMA(call_target,
       FIELDS(FIELD(sandbox, OPTIONAL), FIELD(build_vm, OPTIONAL, .key = "bench"),
              FIELD(snapshot, OPTIONAL), FIELD(from_disk, OPTIONAL), FIELD(project, OPTIONAL)));
