#include <sys/mman.h>

#include "protocol/call.h"
#include "protocol/codec/json.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_fd int fd = memfd_create("frames", 0);
    auto_json json_t *text = json_from_bytes(bytes_of(data, size));
    auto_call struct call call = {0};
    struct opaque result = {0};
    struct error err;

    if (!text || pwrite(fd, data, size, 0) < 0)
        abort();
    (void)call_take(fd, &call, &err);
    (void)lseek(fd, 0, SEEK_SET);
    (void)channel_await_reply(fd, &call.arena, opaque_target(&result), 0, &err);
    (void)lseek(fd, 0, SEEK_SET);
    (void)channel_receive_message(fd, &call.arena, opaque_target(&result), 0, &err);
    return 0;
}
