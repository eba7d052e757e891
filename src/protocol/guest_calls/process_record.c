#include "protocol/guest_calls/process_record.h"

#include "protocol/codec/schema.h"

SCHEMA(stored_start, FIELDS(OBJECT(process, process_info, REQUIRED)), .format = 1);

SCHEMA(stored_exit,
       FIELDS(OBJECT(exit, process_exit, REQUIRED), FIELD(log_end, .least = 1, .fallback = 1),
              FIELD(stdin_offset, .most = INT64_MAX)),
       .format = 1);
