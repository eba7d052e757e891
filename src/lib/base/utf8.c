#include "lib/base/utf8.h"

/* The length of the well-formed character at the front, or 0. */
static size_t character_length(struct bytes in)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    uint8_t lead = in.ptr[0];

    if (lead < 0x80)
        return lead != 0;
    size_t length = lead >= 0xf8 ? 0 : lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : lead >= 0xc0 ? 2 : 0;
    if (!length || length > in.len)
        return 0;

    uint32_t point = lead & (0x7f >> length);
    for (size_t i = 1; i < length; i++) {
        if ((in.ptr[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (in.ptr[i] & 0x3f);
    }
    bool surrogate = point >= 0xd800 && point <= 0xdfff;
    return point < smallest[length] || point > 0x10ffff || surrogate ? 0 : length;
}

bool utf8_is_valid(struct bytes bytes)
{
    struct bytes character;

    while (bytes.len) {
        size_t length = character_length(bytes);
        if (!length || !bytes_take(&bytes, length, &character))
            return false;
    }
    return true;
}

void utf8_append_repaired(struct buffer *into, struct bytes bytes)
{
    struct bytes character;

    while (bytes.len) {
        size_t length = character_length(bytes);
        if (bytes_take(&bytes, length ? length : 1, &character))
            buffer_append(into, length ? character : bytes_of_text("\xef\xbf\xbd"));
    }
}
