/* Encrypts in place what a bucket of format 1 holds. This is the only code that reads such objects,
 * and only an operator's command runs it. */
#pragma once

#include "node/bucket/bucket.h"

/* No node may use the bucket meanwhile. Each object is replaced in one step by the same content
 * encrypted, so the work can be cut off and repeated. Gives the number of objects encrypted. */
int migration_encrypt_all(const struct bucket_session *session, struct error *err);
