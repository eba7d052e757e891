#include "server/api/native/client_frame.h"

#include "protocol/api/input_json.h"
#include "server/api/native/bodies.h"
#include "server/api/process_feed.h"

#define TOKEN_LIMIT 256

static const struct {
    const char *name;
    const char *required[2];
} types[] = {
    [CLIENT_ATTACH] = {"attach"},
    [CLIENT_INPUT] = {"input", {"data_base64"}},
    [CLIENT_CLOSE_STDIN] = {"close_stdin"},
    [CLIENT_RESIZE] = {"resize", {"cols", "rows"}},
    [CLIENT_SIGNAL] = {"signal", {"signal"}},
    [CLIENT_HEARTBEAT] = {"heartbeat"},
    [CLIENT_CLOSE] = {"close"},
};

static enum client_frame_type read_type(struct input *input)
{
    const char *name = input_text(input, "type", 0, SIZE_MAX);

    for (size_t type = 0; type < COUNT_OF(types); type++) {
        if (!text_equal(name, types[type].name))
            continue;
        for (size_t i = 0; i < COUNT_OF(types[type].required) && types[type].required[i]; i++)
            input_require(input, types[type].required[i]);
        return (enum client_frame_type)type;
    }
    input_reject_shape(input, "type",
                       "attach, input, close_stdin, resize, signal, heartbeat or close");
    return CLIENT_CLOSE;
}

int client_frame_parse(struct bytes text, struct client_frame *frame, struct error *err)
{
    auto_json json_t *object = NULL;

    if (input_parse(text, &object, err) < 0)
        return error_pass(err);

    struct input input = input_of(object, err);
    frame->type = read_type(&input);
    frame->seq = input_integer(&input, "seq", 0, INT64_MAX, NOT_GIVEN);
    frame->last_event_id = input_integer(&input, "last_event_id", 0, FEED_ID_LIMIT, NOT_GIVEN);
    frame->offset = input_integer(&input, "offset", 0, FEED_ID_LIMIT, NOT_GIVEN);
    frame->cols = input_integer(&input, "cols", 0, TERMINAL_SIZE_LIMIT, NOT_GIVEN);
    frame->rows = input_integer(&input, "rows", 0, TERMINAL_SIZE_LIMIT, NOT_GIVEN);
    frame->signal = input_integer(&input, "signal", 1, SIGNAL_LIMIT, NOT_GIVEN);

    const char *token = input_text(&input, "token", 0, TOKEN_LIMIT);
    if (frame->type == CLIENT_ATTACH && token)
        buffer_append(&frame->data, bytes_of_text(token));
    if (frame->type == CLIENT_INPUT)
        input_base64(&input, "data_base64", CLIENT_FRAME_LIMIT, &frame->data);
    return input_result(&input);
}

void client_frame_free(struct client_frame *frame)
{
    buffer_free(&frame->data);
}
