/* Serves the calls of a helper VM, which protocol/link/diff_ops.h describes. */
#pragma once

#include "protocol/codec/untyped_call.h"

/* The context is a struct link. */
extern const struct call_handler review_calls[];

/* One message of a diff as an array of changes, or NULL if it is malformed. */
json_t *review_parse_changes(struct bytes fields);
