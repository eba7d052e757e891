/* The start of a call's work on the bucket. */
#pragma once

#include "node/bucket/bucket.h"
#include "node/state.h"

/* The work is canceled when the caller hangs up; call may be NULL. A node that has no bucket fails
 * with REASON_NO_BUCKET. */
int remote_session_of(const struct node *node, struct call *call, struct bucket_session *ret,
                      struct error *err);
