#include "protocol/lease.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct uuid boot = {"00000000-0000-0000-0000-000000000000"};

    if (lease_decode(bytes_of(data, size), &boot) < 0)
        abort();
    return 0;
}
