/* Translates between the process calls' JSON and the link's fields, and checks both: a client
 * wrote the one and a guest the other. Nothing here does I/O. */
#pragma once

#include "lib/base/uuid.h"
#include "protocol/codec/json.h"

/* Each appends to a request that names the process. */
int process_encode_start(const json_t *start, struct buffer *request, struct error *err);
int process_encode_size(const json_t *size, struct buffer *request, struct error *err);
int process_encode_signal(const json_t *call, struct buffer *request, struct error *err);

/* The process of docs/protocols.md, with the arguments that the fields hold. */
json_t *process_decode(struct uuid id, struct bytes description);
/* NULL if the fields are no exit. */
json_t *process_decode_exit(struct bytes fields);
/* An offset in output or stdin, or -1 if it is missing or absurd. */
int64_t process_decode_offset(struct bytes fields, uint16_t tag);

/* Callers act on reasons, so a guest may give only those that concern a command. */
int process_guest_error(struct error *err);
int process_guest_fault(struct error *err);
