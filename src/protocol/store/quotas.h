/* What a project may have, and what it has. */
#pragma once

#include "protocol/codec/codec.h"

/* The column projects.quotas. What is not set has no limit. */
struct quotas {
    struct optional_integer sandboxes, memory_mib, snapshots, volume_mib, disk_mib;
};

struct project_usage {
    int64_t sandboxes, memory_mib, snapshots, volume_mib, disk_mib;
};

MESSAGE(quotas);
MESSAGE(project_usage);
