#include "cli/attach/input.h"

#define WINDOW (512 * KIB)
#define FRAME_SIZE (48 * KIB)

size_t input_room(const struct input *input)
{
    if (input->has_ended || input->unconfirmed.len >= WINDOW)
        return 0;
    return WINDOW - input->unconfirmed.len;
}

void input_confirm(struct input *input, int64_t offset)
{
    if (offset <= input->offset)
        return;
    size_t count = min_size(offset - input->offset, input->sent);

    if (count)
        buffer_drop_front(&input->unconfirmed, count);
    input->sent -= count;
    input->offset += (int64_t)count;
}

void input_resume(struct input *input, int64_t offset)
{
    if (input->has_begun)
        input_confirm(input, offset);
    input->offset = offset;
    input->sent = 0;
    input->has_begun = true;
    input->end_sent = false;
}

void input_send(struct input *input, struct websocket_client *socket)
{
    while (input->sent < input->unconfirmed.len) {
        size_t count = min_size(input->unconfirmed.len - input->sent, FRAME_SIZE);
        struct client_frame frame = {CLIENT_INPUT, .seq = some_integer(++input->sequence),
                                     .offset = some_integer(input->offset + (int64_t)input->sent),
                                     .data = bytes_of(input->unconfirmed.ptr + input->sent, count)};

        websocket_client_send(socket, &frame);
        input->sent += count;
    }
    if (input->has_ended && !input->end_sent) {
        struct client_frame frame = {CLIENT_CLOSE_STDIN, .seq = some_integer(++input->sequence)};

        websocket_client_send(socket, &frame);
        input->end_sent = true;
    }
}
