/* The size of a sandbox or of a build's VM. */
#pragma once

#include "protocol/codec/codec.h"

/* The limits of any disk, a volume's included. */
#define DISK_MIN_MIB 32
#define DISK_MAX_MIB (128 * KIB)

/* A member that is 0 is not given, and is left out of the JSON. */
struct sandbox_size {
    int64_t vcpus;
    int64_t memory_mib;
    int64_t disk_mib;
};

MESSAGE(sandbox_size);

/* Takes each member from wanted, or from fallback if wanted does not give it. */
static inline struct sandbox_size sandbox_size_or(struct sandbox_size wanted,
                                                  struct sandbox_size fallback)
{
    return (struct sandbox_size){wanted.vcpus ? wanted.vcpus : fallback.vcpus,
                                 wanted.memory_mib ? wanted.memory_mib : fallback.memory_mib,
                                 wanted.disk_mib ? wanted.disk_mib : fallback.disk_mib};
}
