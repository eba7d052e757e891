#include "lib/image/kernel.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_buffer struct buffer elf = {0};
    struct error err;

    if (kernel_unpack(bytes_of(data, size), &elf, &err) == 0)
        free(kernel_release(buffer_bytes(&elf)));
    return 0;
}
