#include "keeper/worker/process_messages.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes in = bytes_of(data, size);
    auto_json json_t *process = process_decode((struct uuid){"id"}, in);
    auto_json json_t *exit = process_decode_exit(in);
    auto_json json_t *start = NULL;
    auto_buffer struct buffer request = {0};
    struct error err;

    if (!process || json_get_integer(exit, "code", 0) > 255)
        abort();
    if (json_parse(in, &start, &err) == 0)
        (void)process_encode_start(start, &request, &err);
    return 0;
}
