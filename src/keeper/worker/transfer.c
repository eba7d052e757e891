#include "keeper/worker/transfer.h"

void transfer_end(struct transfer *transfer)
{
    stream_close(transfer->stream);
    buffer_free(&transfer->message);
}

int transfer_malformed(struct error *err)
{
    return error_say(err, EPROTO, "the guest's answer to a file call is malformed");
}

static bool should_wait_on(const struct transfer *transfer, int result)
{
    return result == -ETIMEDOUT && io_wait(transfer->call->fd, 0, deadline_after(0)) == -ETIMEDOUT;
}

int transfer_receive(struct transfer *transfer, struct error *err)
{
    int type;

    do
        type = stream_receive(transfer->stream, &transfer->message, TRANSFER_CHECK_MS, err);
    while (should_wait_on(transfer, type));
    return type;
}

int transfer_receive_fields(struct transfer *transfer, struct error *err)
{
    int type = transfer_receive(transfer, err);

    return type < 0 ? type : type == MESSAGE_FIELDS ? 0 : transfer_malformed(err);
}

int transfer_send(struct transfer *transfer, enum message_type type, struct bytes payload,
                  struct error *err)
{
    int result;

    do
        result = stream_send(transfer->stream, type, payload, TRANSFER_CHECK_MS, err);
    while (should_wait_on(transfer, result));
    return result;
}

int transfer_relay_data(struct transfer *transfer, int64_t most_bytes, struct error *err)
{
    int type;

    while ((type = transfer_receive(transfer, err)) == MESSAGE_DATA) {
        struct bytes data = buffer_bytes(&transfer->message);

        most_bytes -= (int64_t)data.len;
        if (!data.len || most_bytes < 0)
            return transfer_malformed(err);
        if (channel_send(transfer->call->fd, FRAME_DATA, data, FOREVER, err) < 0)
            return error_pass(err);
    }
    if (type != MESSAGE_END)
        return type < 0 ? type : transfer_malformed(err);
    return channel_send(transfer->call->fd, FRAME_END, bytes_of(NULL, 0), FOREVER, err);
}
