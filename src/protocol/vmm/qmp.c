#include "protocol/vmm/qmp.h"

#include "protocol/codec/schema.h"

SCHEMA(qmp_arguments,
       FIELDS(FIELD(uri, OPTIONAL), FIELD(filename, OPTIONAL), FIELD(live, OPTIONAL),
              FIELD(id, OPTIONAL), FIELD(bps, OPTIONAL), FIELD(iops, OPTIONAL),
              FIELD(bps_rd, OPTIONAL), FIELD(bps_wr, OPTIONAL), FIELD(iops_rd, OPTIONAL),
              FIELD(iops_wr, OPTIONAL), FIELD(max_bandwidth, OPTIONAL, .key = "max-bandwidth")));

SCHEMA(qmp_command,
       FIELDS(FIELD(execute, REQUIRED), FIELD(id), POINTER(arguments, qmp_arguments, OPTIONAL)));

/* Other events use the same names for values of other types. */
SCHEMA(qmp_details,
       FIELDS(FIELD(status, LENIENT), FIELD(action, LENIENT), FIELD(running, LENIENT)));

SCHEMA(qmp_refusal, FIELDS(FIELD(desc, OPTIONAL | LENIENT)));

SCHEMA(qmp_message,
       FIELDS(FIELD(event, OPTIONAL | LENIENT), OBJECT(data, qmp_details, OPTIONAL | LENIENT),
              FIELD(id, OPTIONAL | LENIENT),
              POINTER(result, qmp_details, OPTIONAL | LENIENT, .key = "return"),
              OBJECT(error, qmp_refusal, OPTIONAL | LENIENT)));
