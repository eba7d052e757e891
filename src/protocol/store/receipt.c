#include "protocol/store/receipt.h"

#include "protocol/codec/schema.h"

SCHEMA(id_receipt, FIELDS(FIELD(id, REQUIRED)));
SCHEMA(fork_receipt, FIELDS(FIELD(snapshot, REQUIRED), FIELD(operations, REQUIRED)));
