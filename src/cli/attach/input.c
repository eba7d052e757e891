#include "cli/attach/input.h"

#include "cli/client/replies.h"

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
        auto_buffer struct buffer text = {0};

        base64_encode(bytes_of(input->unconfirmed.ptr + input->sent, count), &text);
        websocket_client_send(socket, json_pack("{ss sI sI ss}", "type", "input", "seq",
                                                (json_int_t)++input->sequence, "offset",
                                                input->offset + (json_int_t)input->sent,
                                                "data_base64", buffer_text(&text)));
        input->sent += count;
    }
    if (input->has_ended && !input->end_sent) {
        websocket_client_send(socket, json_pack("{ss sI}", "type", "close_stdin", "seq",
                                                (json_int_t)++input->sequence));
        input->end_sent = true;
    }
}
