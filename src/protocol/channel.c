#include "protocol/channel.h"

#include <poll.h>

#include "protocol/codec/schema.h"

#define HEADER_SIZE 5
#define ERRNO_LIMIT 4096

struct failure {
    int code;
    const char *reason, *text;
};

MESSAGE(failure);
SCHEMA(failure, FIELDS(FIELD(code, LENIENT), FIELD(reason, LENIENT),
                       FIELD(text, LENIENT, .fallback_text = "received a malformed reply")));

static int transport_error(int result, struct error *err)
{
    if (result == -ETIMEDOUT)
        return error_say(err, ETIMEDOUT, "another of berth's processes did not answer in time");
    return error_refuse(err, ECONNRESET, REASON_DISCONNECTED,
                        "the connection to another of berth's processes was lost; try again");
}

int channel_send(int fd, enum frame_type type, struct bytes payload, int timeout_ms,
                 struct error *err)
{
    uint8_t header[HEADER_SIZE] = {type};
    struct iovec parts[] = {{header, sizeof(header)}, {(void *)payload.ptr, payload.len}};

    if (payload.len > CHANNEL_FRAME_LIMIT)
        return error_say(err, EMSGSIZE, "a message of %zu bytes is over the 16 MiB limit",
                         payload.len);
    store_integer(header + 1, 4, payload.len);
    int result = io_write_vector(fd, parts, payload.len ? 2 : 1, timeout_ms);
    return result < 0 ? transport_error(result, err) : 0;
}

int channel_receive(int fd, struct buffer *payload, int timeout_ms, struct error *err)
{
    uint8_t header[HEADER_SIZE];
    struct bytes size = bytes_of(header + 1, 4);
    uint64_t length;

    int result = io_read_exactly(fd, header, sizeof(header), timeout_ms);
    if (result < 0)
        return transport_error(result, err);
    if (!bytes_take_integer(&size, 4, &length) || length > CHANNEL_FRAME_LIMIT ||
        (header[0] != FRAME_JSON && header[0] != FRAME_DATA && header[0] != FRAME_END))
        return error_say(err, EPROTO, "received a malformed frame");

    payload->len = 0;
    result = io_read_exactly(fd, buffer_reserve(payload, length), length, timeout_ms);
    if (result < 0)
        return transport_error(result, err);
    buffer_commit(payload, length);
    return header[0];
}

int channel_receive_text(int fd, struct buffer *text, int timeout_ms, struct error *err)
{
    int type = channel_receive(fd, text, timeout_ms, err);

    if (type < 0)
        return type;
    return type == FRAME_JSON ? 0 : error_say(err, EPROTO, "received data in place of a message");
}

int channel_send_message(int fd, struct message message, int timeout_ms, struct error *err)
{
    auto_buffer struct buffer text = {0};

    message_encode(message, ENCODE_COMPACT, &text);
    return channel_send(fd, FRAME_JSON, buffer_bytes(&text), timeout_ms, err);
}

/* The fault is the other process's, so it must not reach a client as a bad value of its own. */
static int decode_received(const json_t *in, struct arena *arena, struct message ret,
                           struct error *err)
{
    struct error cause;

    if (message_from_json(in, arena, ret, &cause) < 0)
        return error_say(err, EPROTO, "received a malformed reply: %s", cause.text);
    return 0;
}

static int decode_failure(const json_t *reply, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct failure failure = {0};

    if (decode_received(json_object_get(reply, "error"), &arena, failure_target(&failure), err) < 0)
        return error_pass(err);
    return error_refuse(err, failure.code > 0 && failure.code < ERRNO_LIMIT ? failure.code : EPROTO,
                        failure.reason, "%s", failure.text);
}

int channel_decode_message(struct bytes text, struct arena *arena, struct message ret,
                           struct error *err)
{
    auto_json json_t *message = NULL;

    if (json_parse(text, &message, err) < 0)
        return error_pass(err);
    if (json_is_object(json_object_get(message, "error")))
        return decode_failure(message, err);
    return decode_received(message, arena, ret, err);
}

int channel_receive_message(int fd, struct arena *arena, struct message ret, int timeout_ms,
                            struct error *err)
{
    auto_buffer struct buffer text = {0};

    if (channel_receive_text(fd, &text, timeout_ms, err) < 0)
        return error_pass(err);
    return channel_decode_message(buffer_bytes(&text), arena, ret, err);
}

int channel_decode_reply(struct bytes text, struct arena *arena, struct message ret,
                         struct error *err)
{
    auto_json json_t *reply = NULL;

    if (json_parse(text, &reply, err) < 0)
        return error_pass(err);

    const json_t *result = json_object_get(reply, "result");
    return json_is_object(result) ? decode_received(result, arena, ret, err)
                                  : decode_failure(reply, err);
}

int channel_await_reply(int fd, struct arena *arena, struct message ret, int timeout_ms,
                        struct error *err)
{
    auto_buffer struct buffer text = {0};

    if (channel_receive_text(fd, &text, timeout_ms, err) < 0)
        return error_pass(err);
    return channel_decode_reply(buffer_bytes(&text), arena, ret, err);
}

static int send_under_key(int fd, const char *key, struct message message, struct error *err)
{
    auto_buffer struct buffer text = {0};

    buffer_printf(&text, "{\"%s\":", key);
    message_encode(message, ENCODE_COMPACT, &text);
    buffer_append(&text, bytes_of_text("}"));
    return channel_send(fd, FRAME_JSON, buffer_bytes(&text), CHANNEL_EXCHANGE_TIMEOUT_MS, err);
}

int channel_send_reply(int fd, struct message result, struct error *err)
{
    return send_under_key(fd, "result", result, err);
}

void channel_fail(int fd, const struct error *cause)
{
    struct failure failure = {cause->code, cause->reason, cause->text};
    struct error ignored;

    (void)send_under_key(fd, "error", failure_message(&failure), &ignored);
}

int channel_upload(int fd, enum frame_type type, struct bytes payload, int timeout_ms,
                   struct error *err)
{
    int sent = channel_send(fd, type, payload, timeout_ms, err);

    if ((sent < 0 || type == FRAME_DATA) && io_wait(fd, POLLIN, 0) > 0)
        return channel_await_reply(fd, NULL, NO_MESSAGE, timeout_ms, err) < 0
                   ? error_pass(err)
                   : error_say(err, EPROTO, "a reply came before all data was sent");
    return sent;
}

int channel_download(int fd, struct buffer *piece, int timeout_ms, struct error *err)
{
    int type = channel_receive(fd, piece, timeout_ms, err);

    if (type < 0)
        return error_pass(err);
    if (type != FRAME_JSON)
        return type == FRAME_DATA;
    if (channel_decode_reply(buffer_bytes(piece), NULL, NO_MESSAGE, err) < 0)
        return error_pass(err);
    return error_say(err, EPROTO, "a reply came in the middle of data");
}
