#include "golden.h"
#include "protocol/keeper/ended.h"
#include "protocol/keeper/stats.h"
#include "protocol/vmm/protection.h"
#include "protocol/vmm/vmm_build.h"

const struct golden keeper_goldens[] = {
    GOLDEN("keeper/qemu_build", vmm_build, SAME_BYTES),
    /* The release wrote these members in another order. Digests sort them. */
    GOLDEN("keeper/firecracker_build", vmm_build, SAME_MEMBERS),
    GOLDEN("keeper/firecracker_binary", firecracker_binary, SAME_BYTES),
    GOLDEN("keeper/vmm_host", vmm_host, SAME_BYTES),
    GOLDEN("keeper/protection", protection, SAME_BYTES),
    GOLDEN("keeper/stats_request", stats_request, SAME_MEMBERS),
    GOLDEN("keeper/stats", sandbox_stats, SAME_BYTES),
    GOLDEN("keeper/ended", sandbox_end, SAME_BYTES),
    {0},
};
