/* The column receipts.result: what the first request with an idempotency key made. Requests that
 * make no row keep their whole reply there. */
#pragma once

#include "protocol/codec/codec.h"

struct id_receipt {
    struct uuid id;
};

struct fork_receipt {
    struct uuid snapshot;
    struct uuid_list operations; /* the children's creates */
};

MESSAGE(id_receipt);
MESSAGE(fork_receipt);
