#include <sys/mman.h>

#include "protocol/codec/untyped_call.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_fd int fd = memfd_create("frames", 0);
    auto_json json_t *result = NULL;
    auto_json json_t *text = json_from_bytes(bytes_of(data, size));
    struct error err;

    if (!text || pwrite(fd, data, size, 0) < 0)
        abort();
    (void)channel_await(fd, &result, 0, &err);
    return 0;
}
