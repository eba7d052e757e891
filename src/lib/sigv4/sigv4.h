/* AWS Signature Version 4: signs afresh a request that the guest signed with placeholders. No I/O.
 */
#pragma once

#include "lib/http/message.h"
#include "lib/policy/secrets.h"

/* Whether the signature covers the body's hash, and no header says what that is. */
bool sigv4_needs_body(const struct http_message *request);

/* Keeps the guest's date, scope and signed headers. EINVAL says what cannot be signed. */
int sigv4_sign(struct http_message *request, const struct secret *pair, struct bytes body,
               struct error *err);
