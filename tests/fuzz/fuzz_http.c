/* A connection's bytes: as requests, and as what follows a WebSocket handshake. */
#include "../unit/scripted_client.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_buffer struct buffer upgraded = {0}, output = {0};

    converse(bytes_of(data, size), SIZE_MAX, &output);
    converse(bytes_of(data, size), 3, &output);
    buffer_append(&upgraded, bytes_of_text(HANDSHAKE));
    buffer_append(&upgraded, bytes_of(data, size));
    converse(buffer_bytes(&upgraded), SIZE_MAX, &output);
    return 0;
}
