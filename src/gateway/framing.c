#include "gateway/framing.h"

#define GRPC_HEADER_SIZE 5
#define WAITING_LIMIT MIB
#define FINAL_BIT 0x80
#define CONTROL_BIT 0x08
#define GRPC_COMPRESSED_BIT 0x01
#define EXTENSION_BITS 0x70
#define MASKED_BIT 0x80
#define SHORT_LENGTH 126
#define LONG_LENGTH 127

static bool is_control(const struct framing *framing)
{
    return framing->is_websocket && (framing->header[0] & CONTROL_BIT);
}

static void mask_control_payload(struct framing *framing, const struct needles *needles)
{
    auto_buffer struct buffer masked = {0};
    struct masker masker = {needles};

    masker_feed(&masker, bytes_of(framing->header + 2, framing->header_length - 2), true, &masked);
    memcpy(framing->header + 2, buffer_text(&masked), masked.len);
    masker_free(&masker);
}

static size_t header_size(const struct framing *framing)
{
    if (!framing->is_websocket)
        return GRPC_HEADER_SIZE;
    if (framing->header_length < 2)
        return 2;
    if (is_control(framing))
        return framing->header[1] < SHORT_LENGTH ? 2 + (size_t)framing->header[1] : 2;
    return framing->header[1] == LONG_LENGTH ? 10 : framing->header[1] == SHORT_LENGTH ? 4 : 2;
}

static int take_header(struct framing *framing, const struct needles *needles, struct error *err)
{
    size_t skipped = framing->is_websocket && framing->header_length > 2 ? 2 : 1;
    struct bytes length = bytes_of(framing->header + skipped, framing->header_length - skipped);

    if (framing->is_websocket &&
        ((framing->header[0] & EXTENSION_BITS) || (framing->header[1] & MASKED_BIT)))
        return error_say(err, EBADMSG, "the server's WebSocket frames are masked or compressed");
    if (!framing->is_websocket && (framing->header[0] & GRPC_COMPRESSED_BIT))
        return error_say(
            err, EBADMSG,
            "a compressed gRPC message could hide a secret; turn off the client's compression");
    if (is_control(framing) ? framing->header[1] >= SHORT_LENGTH
                            : !bytes_take_integer(&length, length.len, &framing->left))
        return error_say(err, EBADMSG, "a frame of the server's has an impossible length");
    if (framing->waiting.len > WAITING_LIMIT)
        return error_say(err, EBADMSG, "the server sends empty frames without end");
    if (is_control(framing))
        mask_control_payload(framing, needles);
    framing->is_last =
        !framing->is_websocket || (!is_control(framing) && (framing->header[0] & FINAL_BIT));
    buffer_append_integer(&framing->waiting, sizeof(uint64_t), framing->taken);
    buffer_append_integer(&framing->waiting, 1, framing->header_length);
    buffer_append(&framing->waiting, bytes_of(framing->header, framing->header_length));
    framing->header_length = 0;
    return 0;
}

/* Puts the headers back between the bytes that the masker has let go. */
static void give(struct framing *framing, struct bytes payload, struct buffer *out)
{
    struct bytes waiting = buffer_bytes(&framing->waiting), before, header;
    uint64_t offset, length;

    for (struct bytes rest = waiting;
         bytes_take_integer(&rest, sizeof(offset), &offset) &&
         bytes_take_integer(&rest, 1, &length) && bytes_take(&rest, length, &header) &&
         bytes_take(&payload, offset - framing->given, &before);
         waiting = rest) {
        buffer_append(out, before);
        buffer_append(out, header);
        framing->given = offset;
    }
    buffer_drop_front(&framing->waiting, framing->waiting.len - waiting.len);
    buffer_append(out, payload);
    framing->given += payload.len;
}

int framing_feed(struct framing *framing, struct masker *masker, struct bytes input,
                 struct buffer *out, struct error *err)
{
    auto_buffer struct buffer masked = {0};
    struct bytes piece;

    while (input.len) {
        if (!framing->left && bytes_take(&input, 1, &piece)) {
            framing->header[framing->header_length++] = piece.ptr[0];
            if (framing->header_length < header_size(framing))
                continue;
            if (take_header(framing, masker->needles, err) < 0)
                return error_pass(err);
        }
        if (!bytes_take(&input, min_size(input.len, framing->left), &piece))
            break;
        framing->left -= piece.len;
        framing->taken += piece.len;
        masked.len = 0;
        masker_feed(masker, piece, !framing->left && framing->is_last, &masked);
        give(framing, buffer_bytes(&masked), out);
    }
    return 0;
}

void framing_free(struct framing *framing)
{
    buffer_free(&framing->waiting);
}
