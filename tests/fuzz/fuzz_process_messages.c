#include "keeper/worker/process_messages.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes in = bytes_of(data, size);
    auto_arena struct arena arena = {0};
    auto_buffer struct buffer request = {0};
    struct process_info process = process_decode(uuid_new(), in, &arena);
    struct process_exit exit = {0};
    struct process_spec spec = {0};
    struct error err;

    if (process_info_decode(bytes_of_text(message_text(process_info_message(&process), &arena)),
                            &arena, &process, &err) < 0 ||
        (process_decode_exit(in, &exit) && exit.code > 255))
        abort();
    if (process_spec_decode(in, &arena, &spec, &err) == 0)
        (void)process_encode_start(&spec, &request, &err);
    return 0;
}
