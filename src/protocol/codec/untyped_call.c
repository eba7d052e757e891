#include "protocol/codec/untyped_call.h"

#include "lib/base/log.h"

int channel_send_json(int fd, const json_t *message, int timeout_ms, struct error *err)
{
    auto_buffer struct buffer text = {0};

    json_append_to(&text, message);
    return channel_send(fd, FRAME_JSON, buffer_bytes(&text), timeout_ms, err);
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
    return channel_send_json(fd, request, CHANNEL_EXCHANGE_TIMEOUT_MS, err);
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

int channel_reply(int fd, json_t *result, struct error *err)
{
    auto_json json_t *reply =
        json_pack("{s:o}", "result", result ? json_incref(result) : json_object());

    return channel_send_json(fd, reply, CHANNEL_EXCHANGE_TIMEOUT_MS, err);
}
