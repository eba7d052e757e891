/* Turns a fuzzer's bytes into input for one end of the link. No fuzzer would guess a trailer or a
 * hello's check, so the script can ask for well-formed ones among its raw bytes. */
#pragma once

#include "protocol/link/link_pipe.h"
#include "protocol/link/link_stream.h"

static uint64_t script_number(struct bytes *script, size_t width)
{
    uint64_t value;

    return bytes_take_integer(script, width, &value) ? value : 0;
}

static struct bytes script_bytes(struct bytes *script)
{
    static const uint8_t zeros[LINK_CHUNK];
    size_t size = script_number(script, 1);
    struct bytes taken;

    return size < 250 && bytes_take(script, size, &taken) ? taken : bytes_of(zeros, sizeof(zeros));
}

/* Appends one step's bytes and lets the end take them. */
static int script_step(struct bytes *script, struct link *link, enum hello_sender sender)
{
    struct buffer *input = &link->pipe.input;
    uint64_t step = script_number(script, 1);

    if (step % 8 == 0) {
        buffer_append(input, script_bytes(script));
    } else if (step % 8 == 1) {
        struct hello hello = {.version = step >> 3 & 3, .resumed = step >> 5 & 1};
        hello.epoch = link->offsets.epoch + (step >> 6 & 1);
        hello.nonce = step >> 7;
        hello.received = script_number(script, 1);
        hello_append(input, sender, &hello);
    } else {
        struct link_frame frame = {.kind = step % 8 - 1, .more = step >> 3 & 1};
        frame.stream = step >> 4 & 7;
        frame.ack = step >> 7 ? script_number(script, 1) : 0;
        frame.detail = script_number(script, 1);
        frame.payload = script_bytes(script);
        link_frame_append(input, &frame,
                          (struct link_place){link->offsets.epoch, link->offsets.received});
    }
    return link->end->take_input(link);
}
