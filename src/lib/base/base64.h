/* Standard base64 with padding. Both calls append. */
#pragma once

#include "lib/base/bytes.h"

void base64_encode(struct bytes data, struct buffer *into);
/* Strict, where OpenSSL's decoder skips spaces and takes "=" anywhere. */
must_check bool base64_decode(struct bytes text, struct buffer *into);
