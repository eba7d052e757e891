/* UTF-8 as JSON takes it: with no surrogate, no overlong form and no NUL. */
#pragma once

#include "lib/base/bytes.h"

bool utf8_is_valid(struct bytes bytes);

/* NULL counts as valid. */
static inline bool text_is_utf8(const char *text)
{
    return !text || utf8_is_valid(bytes_of_text(text));
}

/* Appends the bytes, with U+FFFD in place of each one that is not part of a valid character. */
void utf8_append_repaired(struct buffer *into, struct bytes bytes);
