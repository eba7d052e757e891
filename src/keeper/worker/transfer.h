/* One stream to the guest, on behalf of one call. */
#pragma once

#include "protocol/call.h"
#include "protocol/link/link.h"

/* A call may take any time, since the guest can be paused. While it waits for one side, it checks
 * this often whether the other side has gone. */
#define TRANSFER_CHECK_MS 500

struct transfer {
    struct call *call;
    struct stream *stream;
    struct buffer message; /* the guest's latest */
};

#define auto_transfer __attribute__((cleanup(transfer_end)))

void transfer_end(struct transfer *transfer);

/* These wait for as long as the caller stays. The first returns the message's type. */
int transfer_receive(struct transfer *transfer, struct error *err);
int transfer_receive_fields(struct transfer *transfer, struct error *err);
int transfer_send(struct transfer *transfer, enum message_type type, struct bytes payload,
                  struct error *err);
/* Passes the guest's data, and then its end, to the caller. */
int transfer_relay_data(struct transfer *transfer, int64_t most_bytes, struct error *err);

int transfer_malformed(struct error *err);
