/* What a jail leaves in its VM's folder, for a later keeper to adopt and for the node to remove. */
#pragma once

#include "protocol/codec/codec.h"

/* Where one controller has the sandbox's cgroup. On cgroup v2, all have the same. */
struct cgroup_place {
    const char *path; /* NULL if the host lacks the controller */
    bool unified;     /* it is v2 */
};

/* vm/cgroup.json */
struct cgroup_plan {
    struct cgroup_place memory, cpu, pids;
};

/* vm/process.json */
struct jail_process {
    int pid;
    char birth[64]; /* the boot's id and the start time, which no later process with that pid has */
};

MESSAGE(cgroup_place);
MESSAGE(cgroup_plan);
MESSAGE(jail_process);
