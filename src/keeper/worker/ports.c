#include "keeper/worker/ports.h"

#include <stdatomic.h>

#include "keeper/worker/transfer.h"
#include "protocol/guest_calls/port.h"
#include "protocol/link/fields.h"
#include "protocol/link/port_ops.h"
#include "protocol/reasons.h"

#define PATIENCE_MS 30000
/* Half of the link's streams, so that connections to ports cannot crowd out commands and files. */
#define CONNECTION_LIMIT 1024

static int carry(void *link, struct call *call, struct error *err)
{
    auto_transfer struct transfer transfer = {.call = call};
    auto_buffer struct buffer request = {0};
    struct port_connect_request wanted = {0};

    if (call_decode(call, port_connect_request_target(&wanted), err) < 0)
        return error_pass(err);
    fields_add_integer(&request, PORT_NUMBER, wanted.port);
    if (link_open(link, LINK_PORT_CONNECT, buffer_bytes(&request), &transfer.stream, err) < 0)
        return error_pass(err);
    if (transfer_receive_fields(&transfer, err) < 0) {
        if (err->code == ECONNREFUSED)
            return error_refuse(err, ECONNREFUSED, REASON_PORT_UNREACHABLE,
                                "nothing in the sandbox listens on port %d", wanted.port);
        return error_pass(err);
    }
    if (call_reply(call, err) < 0)
        return error_pass(err);
    stream_relay(transfer.stream, call->fd, PATIENCE_MS);
    return 0;
}

static int connect_port(void *link, struct call *call, struct error *err)
{
    static atomic_int count;
    int result =
        ++count > CONNECTION_LIMIT
            ? error_refuse(err, EAGAIN, REASON_TOO_MANY,
                           "the sandbox's ports have %d connections; try again", CONNECTION_LIMIT)
            : carry(link, call, err);

    count--;
    return result;
}

const struct call_handler port_calls[] = {{CALL_PORT_CONNECT, connect_port}, {0}};
