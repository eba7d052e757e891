#include "protocol/keeper/children.h"

#define ERRNO_LIMIT 4096
/* Enough for a host name and for an address. */
#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_:"

static const struct {
    enum child_role sender;
    bool has_resume_number, has_host;
} request_shapes[REQUEST_KIND_END] = {
    [REQUEST_NOTE_LINK_TROUBLE] = {CHILD_WORKER},
    [REQUEST_NOTE_HALT] = {CHILD_WORKER},
    [REQUEST_NOTE_FILESYSTEM_FAILURE] = {CHILD_WORKER},
    [REQUEST_NOTE_STALL] = {CHILD_WORKER, .has_resume_number = true},
    [REQUEST_OPEN_CONSOLE_LOG] = {CHILD_WORKER},
    [REQUEST_TURN_CONSOLE_LOG] = {CHILD_WORKER},
    [REQUEST_SIGN] = {CHILD_DIALLER, .has_host = true},
    [REQUEST_ROOTS] = {CHILD_DIALLER},
};

/* The field has a host if one is wanted, and then only zeros. */
static bool host_is_in_order(const char host[REQUEST_HOST_SIZE], bool is_wanted)
{
    if (host[REQUEST_HOST_SIZE - 1])
        return false;

    size_t length = strspn(host, HOST_CHARACTERS);
    for (size_t i = length; i < REQUEST_HOST_SIZE; i++) {
        if (host[i])
            return false;
    }
    return is_wanted == (length > 0);
}

int keeper_request_parse(struct bytes packet, enum child_role sender, struct keeper_request *ret,
                         struct error *err)
{
    struct keeper_request request;

    if (packet.len != sizeof(request))
        return error_say(err, EPERM, "a request has %zu bytes, not %zu", sizeof(request),
                         packet.len);
    memcpy(&request, packet.ptr, sizeof(request));
    if (request.kind < 1 || request.kind >= REQUEST_KIND_END ||
        request_shapes[request.kind].sender != sender)
        return error_say(err, EPERM, "this process may not make that request");
    if ((request.resume_number && !request_shapes[request.kind].has_resume_number) ||
        !host_is_in_order(request.host, request_shapes[request.kind].has_host))
        return error_say(err, EPERM, "that request takes no such argument");
    *ret = request;
    return 0;
}

static void raise_to_zero(struct keeper_result *result)
{
    int64_t numbers[sizeof(*result) / sizeof(int64_t)];

    memcpy(numbers, result, sizeof(numbers));
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        numbers[i] = numbers[i] < 0 ? 0 : numbers[i];
    memcpy(result, numbers, sizeof(numbers));
}

bool keeper_reply_parse(struct bytes packet, struct keeper_reply *ret)
{
    struct keeper_reply reply;

    if (packet.len != sizeof(reply))
        return false;
    memcpy(&reply, packet.ptr, sizeof(reply));
    if (reply.code < 0 || reply.code >= ERRNO_LIMIT || reply.text[sizeof(reply.text) - 1])
        return false;
    for (char *at = reply.text; *at; at++) {
        if ((unsigned char)*at < ' ' || *at == 0x7f)
            *at = '?';
    }
    raise_to_zero(&reply.result);
    *ret = reply;
    return true;
}

void keeper_reply_set(struct keeper_reply *reply, int result, const struct error *cause)
{
    if (result >= 0)
        return;
    reply->code = cause->code > 0 && cause->code < ERRNO_LIMIT ? cause->code : EIO;
    text_set(reply->text, sizeof(reply->text), cause->text);
}

int keeper_reply_error(const struct keeper_reply *reply, struct error *err)
{
    return reply->code ? error_say(err, (int)reply->code, "%s", reply->text) : 0;
}
