#include "link_script.h"

static int answer(struct stream *stream, struct bytes request, struct error *err)
{
    return stream_reply(stream, request, err);
}

static int drain(struct stream *stream, struct bytes request, struct error *err)
{
    auto_buffer struct buffer message = {0};

    while (stream_receive(stream, &message, FOREVER, err) > 0)
        continue;
    return error_pass(err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct link_handler handlers[] = {{0, answer}, {1, drain}, {0}};
    static const struct link_handler *const tables[] = {handlers, NULL};
    struct bytes script = bytes_of(data, size);
    struct link *link = link_new_guest(tables);

    /* The guest never gives up: whatever came, a later hello may set it right. */
    while (script.len) {
        if (script_step(&script, link, HELLO_FROM_HOST) < 0 ||
            link->pipe.input.len >= LINK_FRAME_LIMIT)
            abort();
    }
    link_free(link);
    return 0;
}
