#include "protocol/vmm/jail_records.h"

#include "protocol/codec/schema.h"

SCHEMA(cgroup_place, FIELDS(FIELD(path, REQUIRED), FIELD(unified)));

SCHEMA(cgroup_plan,
       FIELDS(OBJECT(memory, cgroup_place, OPTIONAL), OBJECT(cpu, cgroup_place, OPTIONAL),
              OBJECT(pids, cgroup_place, OPTIONAL)),
       .format = 1);

SCHEMA(jail_process, FIELDS(FIELD(pid, REQUIRED), FIELD(birth, REQUIRED)), .format = 1);
