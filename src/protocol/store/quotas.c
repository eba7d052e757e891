#include "protocol/store/quotas.h"

#include "protocol/codec/schema.h"

SCHEMA(quotas,
       FIELDS(FIELD(sandboxes, OPTIONAL), FIELD(memory_mib, OPTIONAL), FIELD(snapshots, OPTIONAL),
              FIELD(volume_mib, OPTIONAL), FIELD(disk_mib, OPTIONAL)));

SCHEMA(project_usage, FIELDS(FIELD(sandboxes), FIELD(memory_mib), FIELD(snapshots),
                             FIELD(volume_mib), FIELD(disk_mib)));
