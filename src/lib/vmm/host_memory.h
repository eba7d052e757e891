/* The memory that berth may use: the host's, or less if a cgroup above it has a limit. */
#pragma once

#include "lib/base/file.h"

struct host_memory {
    int64_t total_bytes;
    int64_t available_bytes; /* free, or cache that the kernel can drop */
};

struct host_memory host_memory_measure(void);
