#include "protocol/api/resources.h"

#include "protocol/api/fields_json.h"

SCHEMA(resources_body,
       FIELDS(FIELD(size.vcpus, OPTIONAL, .key = "vcpu", .least = 1, .most = SANDBOX_MAX_VCPUS),
              FIELD(size.memory_mib, OPTIONAL, .key = "memory_mib", .least = SANDBOX_MIN_MEMORY_MIB,
                    .most = SANDBOX_MAX_MEMORY_MIB),
              FIELD(size.disk_mib, OPTIONAL, .key = "disk_mib", .least = DISK_MIN_MIB,
                    .most = DISK_MAX_MIB)));

SCHEMA(resources_view, FIELDS(FIELD(size.vcpus, NULLABLE, .key = "vcpu"),
                              FIELD(size.memory_mib, NULLABLE, .key = "memory_mib"),
                              FIELD(size.disk_mib, NULLABLE, .key = "disk_mib")));
