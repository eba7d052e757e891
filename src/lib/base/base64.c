#include "lib/base/base64.h"

#include <openssl/evp.h>

void base64_encode(struct bytes data, struct buffer *into)
{
    uint8_t *at = buffer_reserve(into, (data.len + 2) / 3 * 4);

    buffer_commit(into, EVP_EncodeBlock(at, data.ptr, (int)data.len));
}

bool base64_decode(struct bytes text, struct buffer *into)
{
    size_t padding = 0;

    if (!text.len)
        return true;
    if (text.len % 4)
        return false;
    while (padding < 2 && text.ptr[text.len - 1 - padding] == '=')
        padding++;
    if (memchr(text.ptr, '=', text.len - padding))
        return false;

    /* Skipped spaces show as a short count. */
    size_t length = text.len / 4 * 3;
    bool valid =
        EVP_DecodeBlock(buffer_reserve(into, length), text.ptr, (int)text.len) == (int)length;
    buffer_commit(into, valid ? length - padding : 0);
    return valid;
}
