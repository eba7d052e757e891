/* Translates between the file calls' structs and the link's fields, and checks both: a client wrote
 * the one and a guest the other. Nothing here does I/O. */
#pragma once

#include "protocol/guest_calls/file.h"

/* Appends the arguments that are given. */
int file_encode_arguments(const struct file_arguments *arguments, struct buffer *request,
                          struct error *err);

/* These give false if the guest's fields are malformed. */
must_check bool file_decode_entry(struct bytes fields, struct arena *arena, struct file_entry *ret);
must_check bool file_decode_totals(struct bytes fields, struct file_totals *ret);
must_check bool file_decode_event(struct bytes fields, struct arena *arena, struct file_event *ret);

/* The type in an st_mode. */
enum file_type file_type_of_mode(int64_t mode);
