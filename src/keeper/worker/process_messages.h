/* Translates between the process calls' structs and the link's fields, and checks both: a client
 * wrote the one and a guest the other. Nothing here does I/O. */
#pragma once

#include "protocol/guest_calls/process.h"

/* Each appends to a request that names the process. */
int process_encode_start(const struct process_spec *spec, struct buffer *request,
                         struct error *err);
int process_encode_size(struct pty_size size, struct buffer *request, struct error *err);
int process_encode_signal(int64_t number, struct buffer *request, struct error *err);

/* Reads the guest's description of a process. What is missing or absurd gets a default. */
struct process_info process_decode(struct uuid id, struct bytes description, struct arena *arena);
/* False if the fields are no exit. */
must_check bool process_decode_exit(struct bytes fields, struct process_exit *ret);
/* An offset in output or stdin, or -1 if it is missing or absurd. */
int64_t process_decode_offset(struct bytes fields, uint16_t tag);

/* Callers act on reasons, so a guest may give only those that concern a command. */
int process_guest_error(struct error *err);
int process_guest_fault(struct error *err);
