#include "lib/http/reply_head.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes in = bytes_of(data, size), value;
    struct reply_head head;

    if (reply_head_take(&in, &head) <= 0)
        return 0;
    if (head.text.len + in.len != size || head.status < 100 || head.content_length < 0 ||
        (reply_head_field(&head, "Upgrade", &value) && value.ptr + value.len > in.ptr))
        abort();
    return 0;
}
