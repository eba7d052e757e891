#include "link_script.h"
#include "protocol/link/fields.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes script = bytes_of(data, size);
    struct link *link = link_new_host();
    auto_buffer struct buffer message = {0};
    struct stream *streams[3];
    struct error err;

    for (size_t i = 0; i < COUNT_OF(streams); i++) {
        if (link_open(link, LINK_PING, bytes_of(NULL, 0), &streams[i], &err) < 0)
            abort();
    }
    /* One stream is read, and the others only fill up. */
    while (script.len && script_step(&script, link, HELLO_FROM_GUEST) == 0) {
        if (link->pipe.input.len >= LINK_FRAME_LIMIT)
            abort();
        if (streams[0]->first && stream_receive(streams[0], &message, 0, &err) > 0)
            free(fields_text(buffer_bytes(&message), fields_integer(buffer_bytes(&message), 1, 2)));
    }
    for (size_t i = 0; i < COUNT_OF(streams); i++) {
        size_t held = 0;
        for (struct queued_message *queued = streams[i]->first; queued; queued = queued->next)
            held += queued->payload.len;
        if (held > STREAM_WINDOW + LINK_MESSAGE_LIMIT)
            abort();
        stream_close(streams[i]);
    }
    link_free(link);
    return 0;
}
