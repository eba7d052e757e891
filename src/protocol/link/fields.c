#include "protocol/link/fields.h"

void fields_add(struct buffer *fields, uint16_t tag, struct bytes value)
{
    buffer_append_integer(fields, 2, tag);
    buffer_append_integer(fields, 4, value.len);
    buffer_append(fields, value);
}

void fields_add_text(struct buffer *fields, uint16_t tag, const char *text)
{
    fields_add(fields, tag, bytes_of_text(text));
}

void fields_add_integer(struct buffer *fields, uint16_t tag, int64_t value)
{
    uint8_t digits[8];

    store_integer(digits, sizeof(digits), (uint64_t)value);
    fields_add(fields, tag, bytes_of(digits, sizeof(digits)));
}

bool fields_next(struct bytes *fields, uint16_t tag, struct bytes *ret)
{
    uint64_t found, length;
    struct bytes value;

    while (bytes_take_integer(fields, 2, &found) && bytes_take_integer(fields, 4, &length) &&
           bytes_take(fields, length, &value)) {
        if (found == tag) {
            *ret = value;
            return true;
        }
    }
    fields->len = 0;
    return false;
}

char *fields_text(struct bytes fields, uint16_t tag)
{
    struct bytes value;

    if (!fields_next(&fields, tag, &value) || memchr(value.ptr, 0, value.len))
        return NULL;
    return bytes_to_text(value);
}

int64_t fields_integer(struct bytes fields, uint16_t tag, int64_t fallback)
{
    struct bytes value;
    uint64_t number;

    if (!fields_next(&fields, tag, &value) || value.len != 8 ||
        !bytes_take_integer(&value, 8, &number))
        return fallback;
    return (int64_t)number;
}
