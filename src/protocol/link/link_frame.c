#include "protocol/link/link_frame.h"

#include "protocol/link/fields.h"
#include "protocol/reasons.h"

#define MAGIC_SIZE 8
#define CHECK_SIZE 8
/* These bits are set in each byte of a trailer. They are clear in padding and in a hello's first
 * byte, so neither can complete the trailer of a half-sent frame. */
#define MARK_BITS UINT64_C(0x4040404040404040)

enum error_tag {
    ERROR_TAG_CODE = 1,
    ERROR_TAG_REASON = 2,
    ERROR_TAG_TEXT = 3,
};

/* This hash detects accidents. It is no defence against a hostile peer. */
static uint64_t scramble(uint64_t value)
{
    value *= UINT64_C(0x9e3779b97f4a7c15);
    return value ^ value >> 29;
}

static uint64_t trailer_of(struct link_place place)
{
    return scramble(place.epoch ^ scramble(place.offset + 1)) | MARK_BITS;
}

/* For input whose length was checked. */
static uint64_t take_number(struct bytes *in, size_t width)
{
    uint64_t value;

    return bytes_take_integer(in, width, &value) ? value : 0;
}

void link_frame_append(struct buffer *out, const struct link_frame *frame, struct link_place place)
{
    uint8_t header[LINK_HEADER_SIZE] = {frame->kind, frame->more};

    store_integer(header + 2, 2, frame->detail);
    store_integer(header + 4, 4, frame->payload.len);
    store_integer(header + 8, 8, frame->stream);
    store_integer(header + 16, 8, frame->ack);
    buffer_append(out, bytes_of(header, sizeof(header)));
    buffer_append(out, frame->payload);
    buffer_append_integer(out, LINK_TRAILER_SIZE, trailer_of(place));
}

int link_frame_take(struct bytes *in, struct link_place place, struct link_frame *ret)
{
    struct bytes rest = *in, header, payload;
    uint64_t trailer;

    if (!bytes_take(&rest, LINK_HEADER_SIZE, &header))
        return 0;
    uint64_t kind = take_number(&header, 1);
    uint64_t more = take_number(&header, 1);
    uint64_t detail = take_number(&header, 2);
    uint64_t length = take_number(&header, 4);
    if (kind < KIND_OPEN || kind > KIND_ACK || more > 1 || length > LINK_CHUNK)
        return -EPROTO;
    if (!bytes_take(&rest, length, &payload) ||
        !bytes_take_integer(&rest, LINK_TRAILER_SIZE, &trailer))
        return 0;

    *in = rest;
    if (trailer != trailer_of(place))
        return -EPROTO;
    *ret = (struct link_frame){.kind = kind, .more = more, .detail = detail, .payload = payload};
    ret->stream = take_number(&header, 8);
    ret->ack = take_number(&header, 8);
    return 1;
}

static uint64_t check_of(const uint8_t *hello)
{
    struct bytes words = bytes_of(hello, LINK_HELLO_SIZE - CHECK_SIZE);
    uint64_t check = 0;

    while (words.len)
        check = scramble(check ^ take_number(&words, 8));
    return check | MARK_BITS;
}

/* The magic's first byte is not the kind of any frame, so a hello never parses as one. */
static void write_magic(enum hello_sender sender, uint8_t ret[MAGIC_SIZE])
{
    const uint8_t magic[MAGIC_SIZE] = {0xb7, 'b', 'e', 'r', 't', 'h', sender, '\n'};

    memcpy(ret, magic, MAGIC_SIZE);
}

void hello_append(struct buffer *out, enum hello_sender sender, const struct hello *hello)
{
    uint8_t bytes[LINK_HELLO_SIZE];

    write_magic(sender, bytes);
    store_integer(bytes + 8, 4, hello->version);
    store_integer(bytes + 12, 4, hello->resumed);
    store_integer(bytes + 16, 8, hello->epoch);
    store_integer(bytes + 24, 8, hello->nonce);
    store_integer(bytes + 32, 8, hello->received);
    store_integer(bytes + 40, CHECK_SIZE, check_of(bytes));
    buffer_append(out, bytes_of(bytes, sizeof(bytes)));
}

static bool hello_parse(const uint8_t *at, struct hello *ret)
{
    struct bytes rest = bytes_of(at + MAGIC_SIZE, LINK_HELLO_SIZE - MAGIC_SIZE);

    ret->version = take_number(&rest, 4);
    ret->resumed = take_number(&rest, 4) & 1;
    ret->epoch = take_number(&rest, 8);
    ret->nonce = take_number(&rest, 8);
    ret->received = take_number(&rest, 8);
    return take_number(&rest, CHECK_SIZE) == check_of(at);
}

bool hello_find(struct bytes *in, enum hello_sender sender, struct hello *ret)
{
    uint8_t magic[MAGIC_SIZE];

    write_magic(sender, magic);
    while (in->len >= LINK_HELLO_SIZE) {
        size_t starts = in->len - LINK_HELLO_SIZE + 1;
        const uint8_t *at = memchr(in->ptr, magic[0], starts);
        bool found = at && memcmp(at, magic, MAGIC_SIZE) == 0 && hello_parse(at, ret);
        size_t used = at ? (size_t)(at - in->ptr) + (found ? LINK_HELLO_SIZE : 1) : starts;

        *in = bytes_of(in->ptr + used, in->len - used);
        if (found)
            return true;
    }
    return false;
}

void link_error_append(struct buffer *out, const struct error *failure)
{
    fields_add_integer(out, ERROR_TAG_CODE, failure->code);
    fields_add_text(out, ERROR_TAG_REASON, failure->reason);
    fields_add_text(out, ERROR_TAG_TEXT, failure->text);
}

/* The host acts on reasons, so a guest must not be able to say "sandbox_not_found". */
static const char *permitted_reason(const char *reason)
{
    const struct reason *known = reason_find(reason);

    return known && (known->flags & GUEST_MAY_GIVE) ? known->word : "";
}

void link_error_parse(struct bytes payload, struct error *ret)
{
    auto_free char *reason = fields_text(payload, ERROR_TAG_REASON);
    auto_free char *text = fields_text(payload, ERROR_TAG_TEXT);
    int64_t code = fields_integer(payload, ERROR_TAG_CODE, EIO);

    /* ETIMEDOUT and ECANCELED tell a caller about its own wait. From a guest, they could make it
     * retry for ever. */
    if (code <= 0 || code >= 4096 || code == ETIMEDOUT || code == ECANCELED)
        code = EIO;
    (void)error_refuse(ret, (int)code, permitted_reason(reason), "%s",
                       text ? text : "the guest gave no cause");
    for (char *at = ret->text; *at; at++) {
        if ((unsigned char)*at < ' ' || *at == 0x7f)
            *at = '?';
    }
}
