/* Serves the calls of a helper VM, which protocol/link/diff_ops.h describes. */
#pragma once

#include "protocol/guest_calls/diff.h"

/* The context is a struct link. */
extern const struct call_handler helper_calls[];

/* Reads one of the guest's messages of a diff. False if it is malformed or empty. */
must_check bool diff_decode_changes(struct bytes fields, struct arena *arena,
                                    struct diff_batch *ret);
