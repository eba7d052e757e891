#include "keeper/worker/firecracker_api.h"
#include "lib/vmm/firecracker_build.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct firecracker_reply reply;
    auto_free char *banner = bytes_to_text(bytes_of(data, size));
    auto_free char *version = NULL;
    struct error err;

    if (firecracker_parse_reply(bytes_of(data, size), &reply) > 0 &&
        (reply.body.ptr < data || reply.body.ptr + reply.body.len > data + size))
        abort();
    (void)firecracker_check_version(banner, &version, &err);
    (void)firecracker_has_filters(bytes_of(data, size));
    return 0;
}
