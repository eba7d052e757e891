/* Text from a guest can be any bytes, and a message holds only UTF-8 with no NUL. */
#pragma once

#include "lib/base/arena.h"
#include "lib/base/utf8.h"
#include "protocol/link/fields.h"

static inline const char *guest_text(struct bytes bytes, struct arena *arena)
{
    auto_buffer struct buffer text = {0};

    utf8_append_repaired(&text, bytes);
    return arena_text_of_bytes(arena, buffer_bytes(&text));
}

/* The first field with this tag, or NULL. */
static inline const char *guest_text_of_field(struct bytes fields, uint16_t tag,
                                              struct arena *arena)
{
    struct bytes value;

    return fields_next(&fields, tag, &value) ? guest_text(value, arena) : NULL;
}
