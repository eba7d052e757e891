#include <errno.h>

#include "gateway/client_hello.h"

/* Where the stream is cut must make no difference. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct client_hello whole = {0}, pieces = {0};
    struct bytes name = {0}, same_name = {0};
    int result = size ? client_hello_feed(&whole, bytes_of(data, size), &name) : -EAGAIN;
    int same_result = -EAGAIN;

    for (size_t i = 0; i < size && same_result == -EAGAIN; i++)
        same_result = client_hello_feed(&pieces, bytes_of(data + i, 1), &same_name);
    if (result != same_result || name.len != same_name.len ||
        (name.len && memcmp(name.ptr, same_name.ptr, name.len) != 0))
        abort();
    client_hello_free(&whole);
    client_hello_free(&pieces);
    return 0;
}
