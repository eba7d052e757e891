/* sandbox.store and sandbox.fetch, which move a sandbox's folder to the bucket and back. */
#pragma once

#include "node/bucket/bucket.h"
#include "node/state.h"

/* Cancels the transfers that a new call must not wait for: its sandbox's uploads if calls.def marks
 * it CANCELS_UPLOAD, and for a delete also its downloads. */
void remote_cancel_transfers(const struct node *node, struct call *call);

/* Downloads a sandbox's folder as DOWNLOAD_NAME in scratch, and fetches what it pins. */
int remote_download_sandbox(const struct node *node, const struct bucket_session *session,
                            const char *key, int scratch, struct error *err);
