#include "protocol/channel.h"

#include "lib/base/log.h"
#include "lib/base/thread.h"
#include "lib/base/unix_socket.h"
#include <poll.h>

#define HEADER_SIZE 5
#define EXCHANGE_TIMEOUT_MS 30000

static int transport_error(int result, struct error *err)
{
    if (result == -ETIMEDOUT)
        return error_say(err, ETIMEDOUT, "another of berth's processes did not answer in time");
    return error_refuse(err, ECONNRESET, "disconnected",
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

int channel_send_json(int fd, const json_t *message, int timeout_ms, struct error *err)
{
    auto_buffer struct buffer text = {0};

    json_append_to(&text, message);
    return channel_send(fd, FRAME_JSON, buffer_bytes(&text), timeout_ms, err);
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

int channel_receive_json(int fd, json_t **ret, int timeout_ms, struct error *err)
{
    auto_buffer struct buffer payload = {0};
    int type = channel_receive(fd, &payload, timeout_ms, err);

    if (type < 0)
        return type;
    if (type != FRAME_JSON)
        return error_say(err, EPROTO, "received data in place of a message");
    return json_parse(buffer_bytes(&payload), ret, err);
}

int channel_request(int fd, const char *call, json_t *arguments, struct error *err)
{
    auto_json json_t *request = arguments ? json_copy(arguments) : json_object();

    json_object_set_new(request, "call", json_string(call));
    json_object_set_new(request, "version", json_integer(CHANNEL_VERSION));
    if (*log_request())
        json_object_set_new(request, "request_id", json_string(log_request()));
    return channel_send_json(fd, request, EXCHANGE_TIMEOUT_MS, err);
}

int channel_unwrap(const json_t *reply, json_t **ret, struct error *err)
{
    json_t *result = json_object_get(reply, "result");
    json_t *failure = json_object_get(reply, "error");

    if (!json_is_object(result)) {
        int64_t code = json_get_integer(failure, "code", EPROTO);
        return error_refuse(err, code > 0 && code < 4096 ? (int)code : EPROTO,
                            json_get_text(failure, "reason", ""), "%s",
                            json_get_text(failure, "text", "received a malformed reply"));
    }
    if (ret)
        *ret = json_incref(result);
    return 0;
}

int channel_await(int fd, json_t **ret, int timeout_ms, struct error *err)
{
    auto_json json_t *reply = NULL;

    if (channel_receive_json(fd, &reply, timeout_ms, err) < 0)
        return error_pass(err);
    return channel_unwrap(reply, ret, err);
}

int channel_call(int fd, const char *call, json_t *arguments, json_t **ret, int timeout_ms,
                 struct error *err)
{
    if (channel_request(fd, call, arguments, err) < 0)
        return error_pass(err);
    return channel_await(fd, ret, timeout_ms, err);
}

int channel_upload(int fd, enum frame_type type, struct bytes payload, int timeout_ms,
                   struct error *err)
{
    int sent = channel_send(fd, type, payload, timeout_ms, err);

    if ((sent < 0 || type == FRAME_DATA) && io_wait(fd, POLLIN, 0) > 0)
        return channel_await(fd, NULL, timeout_ms, err) < 0
                   ? error_pass(err)
                   : error_say(err, EPROTO, "a reply came before all data was sent");
    return sent;
}

int channel_download(int fd, struct buffer *piece, int timeout_ms, struct error *err)
{
    auto_json json_t *message = NULL;
    int type = channel_receive(fd, piece, timeout_ms, err);

    if (type < 0)
        return error_pass(err);
    if (type != FRAME_JSON)
        return type == FRAME_DATA;
    if (json_parse(buffer_bytes(piece), &message, err) < 0 ||
        channel_unwrap(message, NULL, err) < 0)
        return error_pass(err);
    return error_say(err, EPROTO, "a reply came in the middle of data");
}

int channel_take_request(int fd, json_t **ret, struct error *err)
{
    auto_json json_t *request = NULL;

    if (channel_receive_json(fd, &request, EXCHANGE_TIMEOUT_MS, err) < 0)
        return error_pass(err);
    if (json_get_integer(request, "version", 0) != CHANNEL_VERSION)
        return error_say(
            err, EPROTONOSUPPORT,
            "this process speaks version %d of berth's protocol; upgrade the older side",
            CHANNEL_VERSION);
    log_set_request(json_get_text(request, "request_id", ""));
    *ret = take_pointer(request);
    return 0;
}

int channel_reply(int fd, json_t *result, struct error *err)
{
    auto_json json_t *reply =
        json_pack("{s:o}", "result", result ? json_incref(result) : json_object());

    return channel_send_json(fd, reply, EXCHANGE_TIMEOUT_MS, err);
}

void channel_fail(int fd, const struct error *failure)
{
    auto_json json_t *reply = json_pack("{s:{s:i, s:o, s:o}}", "error", "code", failure->code,
                                        "reason", json_from_bytes(bytes_of_text(failure->reason)),
                                        "text", json_from_bytes(bytes_of_text(failure->text)));
    struct error ignored;

    (void)channel_send_json(fd, reply, EXCHANGE_TIMEOUT_MS, &ignored);
}

static void (*serve_request)(int fd, json_t *request);

static void *serve_connection(void *argument)
{
    auto_fd int fd = (int)(intptr_t)argument;
    auto_json json_t *request = NULL;
    struct error err;

    if (channel_take_request(fd, &request, &err) < 0)
        channel_fail(fd, &err);
    else
        serve_request(fd, request);
    return NULL;
}

void channel_serve_forever(int listener, void (*serve)(int fd, json_t *request))
{
    serve_request = serve;
    for (;;) {
        int fd = unix_accept(listener, FOREVER);
        if (fd < 0)
            clock_sleep_ms(100); /* out of descriptors, until some call ends */
        else if (thread_start(serve_connection, (void *)(intptr_t)fd, NULL) < 0)
            close_fd(&fd);
    }
}

const struct call_handler *call_find(const struct call_handler *table, const json_t *request)
{
    for (; table->name; table++) {
        if (text_equal(table->name, json_get_text(request, "call", NULL)))
            return table;
    }
    return NULL;
}

int call_reply(struct call *call, struct error *err)
{
    call->replied = true;
    return channel_reply(call->fd, call->result, err);
}

int call_serve(const struct call_handler *handler, void *context, int fd, json_t *request)
{
    struct call call = {.fd = fd, .request = request};
    struct error err;
    int result = handler ? handler->run(context, &call, &err)
                         : error_say(&err, ENOSYS,
                                     "the call %s is unknown here; a sandbox started by an older "
                                     "berth learns it on suspend and wake",
                                     json_get_text(request, "call", "(unnamed)"));

    if (result >= 0 && !call.replied)
        result = call_reply(&call, &err);
    if (result < 0)
        channel_fail(fd, &err);
    json_decref(call.result);
    return result;
}
