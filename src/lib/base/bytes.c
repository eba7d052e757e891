#include "lib/base/bytes.h"

#include <stdarg.h>
#include <stdio.h>

bool bytes_take(struct bytes *in, size_t count, struct bytes *ret)
{
    if (count > in->len)
        return false;
    *ret = bytes_of(in->ptr, count);
    if (count)
        *in = bytes_of(in->ptr + count, in->len - count);
    return true;
}

bool bytes_take_integer(struct bytes *in, size_t width, uint64_t *ret)
{
    struct bytes digits;
    uint64_t value = 0;

    if (!bytes_take(in, width, &digits))
        return false;
    for (size_t i = 0; i < width; i++)
        value = value << 8 | digits.ptr[i];
    *ret = value;
    return true;
}

struct bytes bytes_skip_byte_order_mark(struct bytes text)
{
    struct bytes rest = text, start;

    return bytes_take(&rest, 3, &start) && memcmp(start.ptr, "\xef\xbb\xbf", 3) == 0 ? rest : text;
}

char *bytes_to_text(struct bytes bytes)
{
    char *text = alloc_zeroed(bytes.len + 1);

    if (bytes.len)
        memcpy(text, bytes.ptr, bytes.len);
    return text;
}

void bytes_to_hex(struct bytes bytes, char *ret)
{
    static const char digits[] = "0123456789abcdef";

    for (size_t i = 0; i < bytes.len; i++) {
        *ret++ = digits[bytes.ptr[i] >> 4];
        *ret++ = digits[bytes.ptr[i] & 15];
    }
    *ret = '\0';
}

void store_integer(uint8_t *at, size_t width, uint64_t value)
{
    for (; width; value >>= 8)
        at[--width] = (uint8_t)value;
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->ptr);
    *buffer = (struct buffer){0};
}

uint8_t *buffer_reserve(struct buffer *buffer, size_t count)
{
    size_t needed = buffer->len + count + 1;

    if (!buffer->ptr || needed > buffer->capacity) {
        buffer->capacity = needed > 2 * buffer->capacity ? needed + 63 : 2 * buffer->capacity;
        buffer->ptr = alloc_resize(buffer->ptr, buffer->capacity, 1);
    }
    return buffer->ptr + buffer->len;
}

void buffer_commit(struct buffer *buffer, size_t count)
{
    buffer->len += count;
    buffer->ptr[buffer->len] = 0;
}

void buffer_append(struct buffer *buffer, struct bytes bytes)
{
    uint8_t *at = buffer_reserve(buffer, bytes.len);

    if (bytes.len)
        memcpy(at, bytes.ptr, bytes.len);
    buffer_commit(buffer, bytes.len);
}

void buffer_append_integer(struct buffer *buffer, size_t width, uint64_t value)
{
    store_integer(buffer_reserve(buffer, width), width, value);
    buffer_commit(buffer, width);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (length < 0)
        return;

    va_start(arguments, format);
    (void)vsnprintf((char *)buffer_reserve(buffer, length), (size_t)length + 1, format, arguments);
    va_end(arguments);
    buffer_commit(buffer, length);
}

void buffer_drop_front(struct buffer *buffer, size_t count)
{
    if (!count)
        return;
    buffer->len -= count;
    memmove(buffer->ptr, buffer->ptr + count, buffer->len + 1);
}
