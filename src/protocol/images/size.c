#include "protocol/images/size.h"

#include "protocol/codec/schema.h"
#include "protocol/link/guest_machine.h"

SCHEMA(sandbox_size, FIELDS(FIELD(vcpus, OPTIONAL, .least = 1, .most = MACHINE_MOST_VCPUS),
                            FIELD(memory_mib, OPTIONAL, .least = MACHINE_LEAST_MEMORY_MIB,
                                  .most = MACHINE_MOST_MEMORY_MIB),
                            FIELD(disk_mib, OPTIONAL, .least = 1, .most = DISK_MAX_MIB)));
