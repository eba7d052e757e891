/* All that a keeper's monitor parses of what its worker and its dialler send. */
#include "protocol/keeper/children.h"

static void check_request(struct bytes packet, enum child_role sender)
{
    struct keeper_request request;
    struct error err;

    if (keeper_request_parse(packet, sender, &request, &err) < 0)
        return;
    bool is_diallers = request.kind == REQUEST_SIGN || request.kind == REQUEST_ROOTS;
    if (is_diallers != (sender == CHILD_DIALLER) || strlen(request.host) >= sizeof(request.host) ||
        strchr(request.host, '/') || (*request.host && request.kind != REQUEST_SIGN))
        abort();
}

static void check_reply(struct bytes packet)
{
    struct keeper_reply reply;
    struct error err;

    if (keeper_reply_parse(packet, &reply) && keeper_reply_error(&reply, &err) < 0 &&
        (err.code <= 0 || *err.reason || strchr(err.text, '\n') || reply.result.open_calls < 0))
        abort();
}

/* The input as it is, and padded with zeros to each size that the monitor takes. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uint8_t padded[sizeof(struct keeper_reply)] = {0};
    const struct bytes packets[] = {bytes_of(data, size),
                                    bytes_of(padded, sizeof(struct keeper_request)),
                                    bytes_of(padded, sizeof(padded))};

    if (size)
        memcpy(padded, data, min_size(size, sizeof(padded)));
    for (size_t i = 0; i < COUNT_OF(packets); i++) {
        check_request(packets[i], CHILD_WORKER);
        check_request(packets[i], CHILD_DIALLER);
        check_reply(packets[i]);
    }
    return 0;
}
